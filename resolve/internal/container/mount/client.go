package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/internal/scratch"
)

const (
	// DefaultIdle keeps an image through the gaps between a runner's jobs, and frees its memory after the last.
	DefaultIdle = 3 * time.Hour
	// endLimit is how long a server that has begun to end is waited for.
	endLimit = engineLimit + 5*time.Second
	endPoll  = 20 * time.Millisecond
)

var errServerGone = errors.New("the process that served its files has ended")

// Visit is one command's use of a mounted image. The caller calls End.
type Visit struct {
	// Ref is the image's name in the engine.
	Ref string
	// Earlier is why containers of the image were killed before this visit, if they were.
	Earlier error
	call    call
}

// Attach mounts an image, unless it is mounted already. With sudo, a caller that is not root starts the server
// through that.
func Attach(ctx context.Context, dir cachedir.Dir, request Request, sudo bool) (*Visit, error) {
	api, err := dockerapi.New()
	if err != nil {
		return nil, err
	}
	h := homeOf(dir, request.Repo, request.Manifest, api.DaemonHost())
	unlock, err := scratch.Lock(ctx, h.startLock(), func() {})
	if err != nil {
		return nil, err
	}
	defer unlock()

	request.Registry.Log = nil
	visit, err := h.visit(ctx, request)
	if !errors.Is(err, errServerGone) {
		return visit, err
	}
	if err := h.awaitEnd(ctx); err != nil {
		return nil, err
	}
	if err := h.launch(ctx, sudo); err != nil {
		return nil, err
	}
	visit, err = h.visit(ctx, request)
	if err != nil {
		_ = h.awaitEnd(ctx) // So that its stub is gone before the caller pulls instead.
	}
	return visit, err
}

func (h home) visit(ctx context.Context, request Request) (*Visit, error) {
	call, first, err := h.ask(ctx, message{Visit: &request, Env: os.Environ()})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, errServerGone
	}
	if first.Failure == nil && !first.Ending {
		return &Visit{Ref: h.ref(), Earlier: first.Earlier.err(), call: call}, nil
	}
	call.conn.Close()
	if first.Failure != nil {
		return nil, first.Failure.err()
	}
	return nil, errServerGone
}

// awaitEnd returns once the home has no server.
func (h home) awaitEnd(ctx context.Context) error {
	stillThere := fmt.Errorf("an earlier server of it has not ended: see %s/%s", h.path(), logFile)
	ctx, cancel := context.WithTimeoutCause(ctx, endLimit, stillThere)
	defer cancel()
	for scratch.InUse(h.path()) {
		if err := proc.Sleep(ctx, endPoll); err != nil {
			return err
		}
	}
	return nil
}

// End returns the bytes that were fetched during the visit, even after the context has ended. Its error means that a
// file could not be had meanwhile, so that what ran in the image cannot be trusted. The mount stays.
func (v *Visit) End(ctx context.Context) (fetched int64, err error) {
	defer v.call.conn.Close()
	_ = v.call.conn.CloseWrite() // If this fails, so does the read.
	last, err := v.call.await(context.WithoutCancel(ctx))
	if err != nil {
		return 0, errServerGone
	}
	return last.Fetched, last.Failure.err()
}
