package proc

import "syscall"

// ownGroup also stops the command when imgkey is killed, which no signal to imgkey's group would.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
