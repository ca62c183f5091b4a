// Package proc runs long commands so that stopping them stops all that they started.
package proc

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// grace is how long a build has to tell its daemon to stop, before it is killed.
const grace = 10 * time.Second

// Run runs a command made by exec.CommandContext in a process group of its own.
// When the context ends, the group is asked to stop, and then killed.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	runtime.LockOSThread() // Linux takes the end of the starting thread for the death of the parent.
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = ownGroup()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace
	err := cmd.Run()
	if ctx.Err() != nil {
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // The group is usually gone already.
		}
		return context.Cause(ctx)
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // It succeeded, and left something running that holds its output open.
	}
	return err
}

// Sleep waits for d, or until the context ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
