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

// Repo is a folder in which git runs.
type Repo struct {
	Dir string
	Env []string // added to the environment
}

func (r Repo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.Dir
	cmd.Env = slices.Concat(os.Environ(), []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C"}, r.Env)
	return cmd
}

// Bytes returns what the command prints. An error carries git's own words, less any credentials.
func (r Repo) Bytes(ctx context.Context, args ...string) ([]byte, error) {
	out, err := r.command(ctx, args...).Output()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == 1 && len(exit.Stderr) == 0 {
			return nil, fmt.Errorf("git %s: %w", args[0], errNoAnswer)
		}
		return nil, fmt.Errorf("git %s: %s", args[0], fault.Redact(string(bytes.TrimSpace(exit.Stderr))))
	}
	return out, err
}

var errNoAnswer = errors.New("there is no such thing")

// Lookup is Text for a command that fails in silence when what it is asked for does not exist.
func (r Repo) Lookup(ctx context.Context, args ...string) (string, error) {
	answer, err := r.Text(ctx, args...)
	if errors.Is(err, errNoAnswer) {
		return "", nil
	}
	return answer, err
}

// Text returns what the command prints, trimmed.
func (r Repo) Text(ctx context.Context, args ...string) (string, error) {
	out, err := r.Bytes(ctx, args...)
	return strings.TrimSpace(string(out)), err
}

// Ask is Text for a question that may have no answer, such as the branch of a detached head.
func (r Repo) Ask(ctx context.Context, args ...string) string {
	answer, _ := r.Text(ctx, args...)
	return answer
}

// Do runs a command for its effect.
func (r Repo) Do(ctx context.Context, args ...string) error {
	_, err := r.Bytes(ctx, args...)
	return err
}

// List returns the items of a command that was given -z.
func (r Repo) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Bytes(ctx, args...)
	return strings.FieldsFunc(string(out), func(c rune) bool { return c == 0 }), err
}

// IsShallow reports whether the clone lacks history.
func (r Repo) IsShallow(ctx context.Context) bool {
	return r.Ask(ctx, "rev-parse", "--is-shallow-repository") == "true"
}

// Commit returns the commit that rev names.
func (r Repo) Commit(ctx context.Context, rev string) (string, error) {
	commit, err := r.Text(ctx, "rev-parse", "--verify", "--end-of-options", rev+"^{commit}")
	switch {
	case err == nil:
		return commit, nil
	case r.IsShallow(ctx):
		return "", fault.Invalid("this shallow clone lacks the revision %q: fetch it, or run `git fetch --unshallow`", rev)
	case rev == "HEAD":
		return "", fault.Invalid("cannot find the revision %q: make a first commit (%w)", rev, err)
	default:
		return "", fault.Invalid("cannot find the revision %q: check its spelling, or fetch it (%w)", rev, err)
	}
}
