//go:build !linux

package proc

import "syscall"

// ownGroup starts a command in a new process group.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
