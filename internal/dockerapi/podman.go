package dockerapi

import (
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

// ErrNoPodman means that Podman is asked for, and is not installed.
var ErrNoPodman = errors.New(
	"IMGKEY_ENGINE is podman, and there is no podman command on PATH: install Podman 4 or later")

// serviceScript serves the API on a socket in the folder $0. After three idle seconds it exits and removes the folder.
const serviceScript = `podman system service --time=3 "unix://$0/sock"; rm -r "$0"`

// servicePoll is short because the first request waits for the service to listen.
const servicePoll = 10 * time.Millisecond

// podmanService serves Podman's Docker API. Podman has no daemon, so the service is started on demand.
type podmanService struct {
	mu     sync.Mutex
	socket string // empty until the first start
}

// service is shared by all the clients of this process.
var service podmanService

func dialPodman(ctx context.Context, _, _ string) (net.Conn, error) {
	if _, err := exec.LookPath(Podman); err != nil {
		return nil, ErrNoPodman
	}
	isRemote := runtime.GOOS != "linux" || os.Getenv("CONTAINER_HOST") != ""
	if isRemote {
		return commandconn.New(ctx, Podman, "system", "dial-stdio")
	}
	return service.dial(ctx)
}

// dial connects to the service, and starts it first if it is not running.
func (s *podmanService) dial(ctx context.Context) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn, err := s.connect(ctx); err == nil {
		return conn, nil
	}
	exited, err := s.start(ctx)
	if err != nil {
		return nil, err
	}
	for {
		conn, err := s.connect(ctx)
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil {
			return nil, err
		}
		select {
		case <-exited:
			return nil, errors.New("`podman system service` does not start: run `podman info` to see why")
		case <-time.After(servicePoll):
		}
	}
}

func (s *podmanService) connect(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", s.socket)
}

// start runs the service on a new socket. The channel receives when the service exits.
func (s *podmanService) start(ctx context.Context) (<-chan error, error) {
	dir, err := os.MkdirTemp("", "imgkey")
	if err != nil {
		return nil, err
	}
	s.socket = dir + "/sock"

	// The service outlives the request and this process, so that it can clean up after itself.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "sh", "-c", serviceScript, dir)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return exited, nil
}
