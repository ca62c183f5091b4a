package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"syscall"
	"time"

	"github.com/imgkey/imgkey/internal/proc"
)

// ErrNoImage means that a script succeeded, and the engine has no image under the tag that it was given.
var ErrNoImage = errors.New("the script ended well, but left no image")

// Engine is what a Script needs of the engine that its script builds in.
type Engine interface {
	// ID returns the ID of the image with this reference, or nothing.
	ID(ctx context.Context, ref string) string
	Tag(ctx context.Context, image, ref string) error
	Remove(ctx context.Context, ref string) error
}

// Retries bounds the runs of a script.
type Retries struct {
	Timeout  time.Duration // of one attempt
	Attempts int
	Delay    time.Duration // between two
}

// ErrScriptFailed marks the script's own failure, as opposed to one that kept it from running.
var ErrScriptFailed = errors.New("failed")

// Script builds by running `SCRIPT NAME -t REF`. Of a Request it uses Tag and Log.
type Script struct {
	Shown     string // its path, for messages
	Name, Ref string
	Retries   Retries
	Engine    Engine // may be nil, for a script that pushes by itself
	// Prepare makes a new workspace for each attempt. The first is 1.
	Prepare func(attempt int) (Workspace, error)
}

// Workspace is where a script runs once.
type Workspace struct {
	Path, Dir string
	Env       []string
	Log       io.Writer
	// Check is called after the run, however that ended. Its error ends the build.
	Check func() error
}

// Build implements Builder. Ref is the script's only while it runs: afterwards the engine has there what it had
// before, so that neither an old image nor that of a failed attempt can pass for the result.
func (s Script) Build(ctx context.Context, r Request) (Result, error) {
	if s.Engine != nil && s.Engine.ID(ctx, s.Ref) != "" {
		kept := r.Tag + "-before"
		if err := s.move(ctx, s.Ref, kept); err != nil {
			return Result{}, err
		}
		defer s.move(context.WithoutCancel(ctx), kept, s.Ref) //nolint:errcheck // It can be pulled again.
	}
	for attempt := 1; ; attempt++ {
		err := s.attempt(ctx, attempt)
		if err == nil {
			return s.result(ctx, r)
		}
		if s.Engine != nil {
			_ = s.Engine.Remove(ctx, s.Ref) // The script's failure is the one to report.
		}
		if !errors.Is(err, ErrScriptFailed) || ctx.Err() != nil || attempt >= s.Retries.Attempts {
			return Result{}, err
		}
		fmt.Fprintf(r.Log, "%v: trying again in %s\n", err, s.Retries.Delay)
		if err := proc.Sleep(ctx, s.Retries.Delay); err != nil {
			return Result{}, err
		}
	}
}

func (s Script) result(ctx context.Context, r Request) (Result, error) {
	if s.Engine == nil || s.Engine.ID(ctx, s.Ref) == "" {
		return Result{}, ErrNoImage
	}
	return Result{InEngine: r.Tag}, s.move(ctx, s.Ref, r.Tag)
}

func (s Script) attempt(ctx context.Context, n int) error {
	workspace, err := s.Prepare(n)
	if err != nil {
		return err
	}
	runErr := s.run(ctx, workspace)
	if err := workspace.Check(); err != nil {
		return err
	}
	if _, cannotStart := errors.AsType[*fs.PathError](runErr); cannotStart {
		return fmt.Errorf("%s cannot be started: %w", s.Shown, runErr)
	}
	if runErr != nil {
		return fmt.Errorf("%s %w (attempt %d of %d): %w", s.Shown, ErrScriptFailed, n, s.Retries.Attempts, runErr)
	}
	return nil
}

func (s Script) run(ctx context.Context, workspace Workspace) error {
	tooLong := fmt.Errorf("it ran past its time limit of %s (--build-timeout)", s.Retries.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, s.Retries.Timeout, tooLong)
	defer cancel()
	run := func(program string, args ...string) error {
		cmd := exec.CommandContext(ctx, program, append(args, s.Name, "-t", s.Ref)...)
		cmd.Dir = workspace.Dir
		cmd.Env = workspace.Env
		cmd.Stdout = workspace.Log
		cmd.Stderr = workspace.Log
		return proc.Run(ctx, cmd)
	}
	switch err := run(workspace.Path); {
	case errors.Is(err, syscall.ENOEXEC):
		return run("bash", workspace.Path) // It has no #! line, which a shell would not mind.
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: make it executable with chmod +x", err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: check its #! line, and that its lines do not end in CRLF", err)
	default:
		return err
	}
}

func (s Script) move(ctx context.Context, from, to string) error {
	if err := s.Engine.Tag(ctx, from, to); err != nil {
		return err
	}
	return s.Engine.Remove(ctx, from)
}
