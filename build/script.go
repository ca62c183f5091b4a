package build

import (
	"context"
	"errors"
	"fmt"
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

// Script builds by running `SCRIPT NAME -t REF` in the real checkout. Of a Request it uses Tag and Log.
type Script struct {
	Path, Dir string
	Name, Ref string
	Retries   Retries
	Engine    Engine // may be nil, for a script that pushes by itself
	// Tidy runs after every attempt, to take out what the script has dropped into its folder.
	Tidy func() error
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
		err := errors.Join(s.attempt(ctx, r), s.Tidy())
		switch {
		case err == nil && (s.Engine == nil || s.Engine.ID(ctx, s.Ref) == ""):
			return Result{}, ErrNoImage
		case err == nil:
			return Result{InEngine: r.Tag}, s.move(ctx, s.Ref, r.Tag)
		case s.Engine != nil:
			_ = s.Engine.Remove(ctx, s.Ref) // The script's failure is the one to report.
		}
		if _, cannotStart := errors.AsType[*fs.PathError](err); cannotStart || ctx.Err() != nil || attempt >= s.Retries.Attempts {
			return Result{}, fmt.Errorf("%s failed (attempt %d of %d): %w", s.Path, attempt, s.Retries.Attempts, err)
		}
		fmt.Fprintf(r.Log, "attempt %d of %d failed (%v): trying again in %s\n", attempt, s.Retries.Attempts, err, s.Retries.Delay)
		if err := proc.Sleep(ctx, s.Retries.Delay); err != nil {
			return Result{}, err
		}
	}
}

func (s Script) attempt(ctx context.Context, r Request) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Retries.Timeout, fmt.Errorf("it ran past its time limit of %s (--build-timeout)", s.Retries.Timeout))
	defer cancel()
	run := func(program string, args ...string) error {
		cmd := exec.CommandContext(ctx, program, append(args, s.Name, "-t", s.Ref)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, r.Log, r.Log
		return proc.Run(ctx, cmd)
	}
	switch err := run(s.Path); {
	case errors.Is(err, syscall.ENOEXEC):
		return run("bash", s.Path) // It has no #! line, which a shell would not mind.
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
