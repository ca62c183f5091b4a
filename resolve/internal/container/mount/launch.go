package mount

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// ServerArgument is the only argument of a server's process. A rule for sudo can name it.
const ServerArgument = "serve-lazy-image"

// start is what a server reads from its standard input. Nothing of it passes through sudo's rules or its log.
type start struct {
	Home   home
	UID    int
	GID    int
	Groups []int
	Env    []string
}

// Possible says what keeps this process from starting a server, with or without sudo.
func Possible(sudo bool) error {
	if runtime.GOOS != "linux" {
		return errors.New("a lazy start takes Linux")
	}
	if os.Geteuid() != 0 && !sudo {
		return errors.New("a lazy start takes root: pass --sudo")
	}
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return errors.New("this machine has no /dev/fuse")
	}
	return nil
}

// CheckSudo returns what to do, unless sudo would start a server.
func CheckSudo(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if exec.CommandContext(ctx, "sudo", "-n", "-l", self, ServerArgument).Run() != nil {
		return fmt.Errorf("allow `%s %s` with NOPASSWD in sudoers, and pass --sudo", self, ServerArgument)
	}
	return nil
}

// launch starts a server, and returns once it listens.
func (h home) launch(ctx context.Context, sudo bool) error {
	if err := Possible(sudo); err != nil {
		return err
	}
	server, err := h.serverCommand(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(h.path(), 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(h.path(), logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server.Stderr = log
	ready, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}

	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		_ = server.Wait() // Its log says why.
		return fmt.Errorf("its server did not start: %s", strings.Join(strings.Fields(h.read(logFile)), " "))
	}
	go server.Wait() //nolint:errcheck // This only reaps it, should it end before this process does.
	return nil
}

func (h home) serverCommand(ctx context.Context) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	groups, err := os.Getgroups()
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(start{Home: h, UID: os.Geteuid(), GID: os.Getegid(), Groups: groups, Env: os.Environ()})
	if err != nil {
		return nil, err
	}

	argv := []string{self, ServerArgument}
	if os.Geteuid() != 0 {
		argv = append([]string{"sudo", "-n"}, argv...)
	}
	server := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	server.Stdin = bytes.NewReader(input)
	// It keeps no tie to this job: no terminal, no folder, and no variable by which a runner finds what a job has left.
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	server.Dir = "/"
	server.Env = []string{"PATH=" + os.Getenv("PATH")}
	return server, nil
}
