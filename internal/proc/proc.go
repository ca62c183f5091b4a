// Package proc runs long commands so that stopping one also stops its children.
package proc

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// gracePeriod gives a build time to tell its daemon to stop, before it is killed.
const gracePeriod = 10 * time.Second

// Run runs a command made by exec.CommandContext in a process group of its own.
// When the context ends, the group gets SIGTERM, and then SIGKILL.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	// Linux sends Pdeathsig when the thread that started the command exits, so keep that thread alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd.SysProcAttr = ownGroup()
	cmd.Cancel = func() error { return signalGroup(cmd, syscall.SIGTERM) }
	cmd.WaitDelay = gracePeriod
	err := cmd.Run()
	if ctx.Err() != nil {
		if cmd.Process != nil {
			_ = signalGroup(cmd, syscall.SIGKILL) // The group is usually gone already.
		}
		return context.Cause(ctx)
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		// The command succeeded, but left a child running that holds its output open.
		return nil
	}
	return err
}

func signalGroup(cmd *exec.Cmd, signal syscall.Signal) error {
	return syscall.Kill(-cmd.Process.Pid, signal)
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
