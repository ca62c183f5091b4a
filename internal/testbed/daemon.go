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

const (
	// startLimit is generous because a server starts beside other tests, on as few as two cores.
	startLimit = 90 * time.Second
	// stopLimit gives an engine the time to stop its containers before it is killed.
	stopLimit = 30 * time.Second
	// pollInterval is short because most tests start a registry, which is ready after a few polls.
	pollInterval = 20 * time.Millisecond
)

// daemonSpec says how to start a server.
type daemonSpec struct {
	argv    []string
	env     []string
	logPath string
	ready   func() bool
}

// daemon is a running server.
type daemon struct {
	cancel context.CancelFunc
	exited chan struct{}
}

// startDaemon starts a server and returns once it is ready. If it never is, the error has its log.
func startDaemon(spec daemonSpec) (*daemon, error) {
	log, err := os.Create(spec.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, spec.argv[0], spec.argv[1:]...)
	cmd.Env = spec.env
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopLimit
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, err
	}

	d := &daemon{cancel: cancel, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The exit status of a stopped server is of no interest.
		close(d.exited)
	}()
	if !d.await(spec.ready) {
		d.stop()
		return nil, fmt.Errorf("%s did not start:\n%s", spec.argv[0], Must(os.ReadFile(spec.logPath)))
	}
	return d, nil
}

// await reports whether the server gets ready before it exits or startLimit has passed.
func (d *daemon) await(ready func() bool) bool {
	deadline := time.After(startLimit)
	for !ready() {
		select {
		case <-time.After(pollInterval):
		case <-d.exited:
			return false
		case <-deadline:
			return false
		}
	}
	return true
}

// stop stops the server and waits for it. It may be called twice.
func (d *daemon) stop() {
	d.cancel()
	<-d.exited
}

// accepts reports whether something listens at an address.
func accepts(network, address string) bool {
	var dialer net.Dialer
	conn, err := dialer.DialContext(context.Background(), network, address)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

// FreeAddress returns a loopback address at which nothing listens.
func FreeAddress() string {
	var config net.ListenConfig
	listener := Must(config.Listen(context.Background(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}
