package testbed

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// startLimit is generous because the engine starts beside other tests, on as few as two cores.
const startLimit = 90 * time.Second

// daemon is a server process that logs to a file.
type daemon struct {
	stop   context.CancelFunc
	exited chan struct{}
}

// startDaemon runs argv and returns once ready reports true.
func startDaemon(logPath string, env, argv []string, ready func() bool) (*daemon, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, err
	}
	d := &daemon{stop: cancel, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // A stopped server has no exit status of interest.
		close(d.exited)
	}()

	deadline := time.After(startLimit)
	for !ready() {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-d.exited:
		case <-deadline:
		}
		d.halt()
		return nil, fmt.Errorf("%s did not start:\n%s", argv[0], Must(os.ReadFile(logPath)))
	}
	return d, nil
}

func (d *daemon) halt() {
	d.stop()
	<-d.exited
}

func accepts(network, address string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), network, address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// FreeAddress returns a loopback address at which nothing listens.
func FreeAddress() string {
	listener := Must(new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}
