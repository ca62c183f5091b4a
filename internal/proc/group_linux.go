package proc

import "syscall"

// ownGroup starts a command in a new process group. Signals to imgkey's group no longer reach it there,
// so the kernel is asked to stop it when imgkey dies.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
