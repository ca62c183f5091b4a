package dockerapi

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/docker/cli/cli/connhelper/commandconn"
)

// The commands that run containers.
const (
	Docker = "docker"
	Podman = "podman"
)

// ErrNoPodman means that Podman is asked for, and is not installed.
var ErrNoPodman = errors.New("IMGKEY_ENGINE is podman, and there is no podman command on PATH: install Podman 4 or later")

// Command returns Podman if IMGKEY_ENGINE names it, if it is the only engine, or if docker is just its wrapper.
func Command() string {
	if chosen := os.Getenv("IMGKEY_ENGINE"); chosen == Podman || chosen == Docker {
		return chosen
	}
	if _, err := exec.LookPath(Podman); err != nil {
		return Docker
	}
	path, err := exec.LookPath(Docker)
	if err != nil {
		return Podman
	}
	if info, err := os.Stat(path); err == nil && info.Size() < 4096 {
		if script, _ := os.ReadFile(path); bytes.Contains(script, []byte(Podman)) {
			return Podman
		}
	}
	return Docker
}

// service is Podman's Docker API. It has no daemon, so one is started on demand, which ends when it has been idle.
var service struct {
	sync.Mutex
	socket string
}

func dialPodman(ctx context.Context, _, _ string) (net.Conn, error) {
	if _, err := exec.LookPath(Podman); err != nil {
		return nil, ErrNoPodman
	}
	if runtime.GOOS != "linux" || os.Getenv("CONTAINER_HOST") != "" {
		return commandconn.New(ctx, Podman, "system", "dial-stdio")
	}
	service.Lock()
	defer service.Unlock()
	if conn, err := new(net.Dialer).DialContext(ctx, "unix", service.socket); err == nil {
		return conn, nil
	}
	dir, err := os.MkdirTemp("", "imgkey")
	if err != nil {
		return nil, err
	}
	service.socket = dir + "/sock"
	server := exec.CommandContext(context.WithoutCancel(ctx), "sh", "-c", `podman system service --time=3 "unix://$0/sock"; rm -r "$0"`, dir)
	server.Dir, server.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err := server.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", service.socket); err == nil || ctx.Err() != nil {
			return conn, err
		}
		select {
		case <-ended:
			return nil, errors.New("`podman system service` does not start: run `podman info` to see why")
		case <-time.After(10 * time.Millisecond):
		}
	}
}
