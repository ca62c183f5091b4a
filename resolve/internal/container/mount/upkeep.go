package mount

import (
	"context"
	"path/filepath"

	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
)

// State is how an image is used on this machine.
type State int

// The states, each of which implies those before it.
const (
	Unmounted State = iota
	Mounted
	InUse // by a running container or a command
)

// StateOf asks the servers of a folder's image.
func StateOf(ctx context.Context, dir cachedir.Dir, folder lazy.Folder) State {
	return tellServers(ctx, dir, folder, message{})
}

// Stop ends those servers of a folder's image that are not in use, and with them their stubs.
func Stop(ctx context.Context, dir cachedir.Dir, folder lazy.Folder) {
	tellServers(ctx, dir, folder, message{Stop: true})
}

func tellServers(ctx context.Context, dir cachedir.Dir, folder lazy.Folder, m message) State {
	state := Unmounted
	for _, h := range homes(dir) {
		if h.isOf(filepath.Base(string(folder))) {
			state = max(state, h.tell(ctx, m))
		}
	}
	return state
}

func (h home) tell(ctx context.Context, m message) State {
	call, answer, err := h.ask(ctx, m)
	if err == nil {
		call.conn.Close()
	}
	switch {
	case err != nil || answer.Ending:
		_ = h.awaitEnd(ctx) // If it has not ended, its folder's lock says so.
		return Unmounted
	case answer.InUse:
		return InUse
	default:
		return Mounted
	}
}

// Sweep cleans up after the servers that were killed. It kills the containers that have lost their files, and removes
// the stubs that have no containers.
func Sweep(ctx context.Context, dir cachedir.Dir) {
	for _, h := range homes(dir) {
		if !scratch.InUse(h.path()) {
			h.sweep(ctx)
		}
	}
}

func (h home) sweep(ctx context.Context) {
	unlock, free := scratch.TryLock(h.startLock())
	defer unlock()
	if !free {
		return // A server is about to start.
	}
	folder, abandoned := scratch.Claim(h.path())
	defer folder.Release()
	stub, err := stubOf(h)
	if !abandoned || err != nil {
		return
	}
	detachDead()
	if stub.retire(ctx) {
		folder.Remove()
	}
}
