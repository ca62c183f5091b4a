// Package git runs the git command and reads what it prints. It knows nothing of images.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

// errNoAnswer stands for exit status 1 with no message, which is how git says that it found nothing.
var errNoAnswer = errors.New("there is no such thing")

// baseEnv keeps git from prompting, from locking the user's index, and from translating its messages.
var baseEnv = []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C"}

// Repo is a folder in which git runs.
type Repo struct {
	Dir string
	Env []string // added to the environment

	input string
}

// Own returns a repository of imgkey's own. In a git hook, the inherited variables would name the user's.
func Own(dir string) Repo {
	return Repo{
		Dir: dir,
		Env: []string{"GIT_DIR=" + dir + "/.git", "GIT_WORK_TREE=" + dir, "GIT_INDEX_FILE=" + dir + "/.git/index"},
	}
}

// Fed returns the repository with a standard input for its next command.
func (r Repo) Fed(input string) Repo {
	r.input = input
	return r
}

func (r Repo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.Dir
	cmd.Env = slices.Concat(os.Environ(), baseEnv, r.Env)
	if r.input != "" {
		cmd.Stdin = strings.NewReader(r.input)
	}
	return cmd
}

// Bytes runs a command and returns what it prints. An error holds git's own message, without any credentials.
func (r Repo) Bytes(ctx context.Context, args ...string) ([]byte, error) {
	out, err := r.command(ctx, args...).Output()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, describeExit(args[0], exit)
	}
	return out, err
}

func describeExit(subcommand string, exit *exec.ExitError) error {
	if exit.ExitCode() == 1 && len(exit.Stderr) == 0 {
		return fmt.Errorf("git %s: %w", subcommand, errNoAnswer)
	}
	message := string(bytes.TrimSpace(exit.Stderr))
	return fmt.Errorf("git %s: %s", subcommand, fault.Redact(message))
}

// Text runs a command and returns what it prints, trimmed.
func (r Repo) Text(ctx context.Context, args ...string) (string, error) {
	out, err := r.Bytes(ctx, args...)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(out)), nil
}

// Lookup is like Text, but returns "" and no error if git found nothing, as for a setting that is not set.
func (r Repo) Lookup(ctx context.Context, args ...string) (string, error) {
	answer, err := r.Text(ctx, args...)
	if errors.Is(err, errNoAnswer) {
		return "", nil
	}
	return answer, err
}

// Ask is like Text, but returns "" after any error.
// It is for questions that may have no answer, such as the branch of a detached head.
func (r Repo) Ask(ctx context.Context, args ...string) string {
	answer, err := r.Text(ctx, args...)
	if err != nil {
		return ""
	}
	return answer
}

// Do runs a command and discards what it prints.
func (r Repo) Do(ctx context.Context, args ...string) error {
	_, err := r.Bytes(ctx, args...)
	return err
}

// List runs a command that has the -z flag, and returns the items that it prints.
func (r Repo) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Bytes(ctx, args...)
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(string(out), func(c rune) bool { return c == 0 }), nil
}

// IsShallow reports whether the clone lacks history.
func (r Repo) IsShallow(ctx context.Context) bool {
	return r.Ask(ctx, "rev-parse", "--is-shallow-repository") == "true"
}

// Commit returns the id of the commit that rev names.
func (r Repo) Commit(ctx context.Context, rev string) (string, error) {
	commit, err := r.Text(ctx, "rev-parse", "--verify", "--end-of-options", rev+"^{commit}")
	if err != nil {
		return "", r.explainMissing(ctx, rev, err)
	}
	return commit, nil
}

// explainMissing says what to do about a revision that git could not find.
func (r Repo) explainMissing(ctx context.Context, rev string, err error) error {
	switch {
	case r.IsShallow(ctx):
		return fault.Invalid("this shallow clone lacks the revision %q: fetch it, or run `git fetch --unshallow`", rev)
	case rev == "HEAD":
		return fault.Invalid("cannot find the revision %q: make a first commit (%w)", rev, err)
	default:
		return fault.Invalid("cannot find the revision %q: check its spelling, or fetch it (%w)", rev, err)
	}
}
