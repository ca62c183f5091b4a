package git

import (
	"bufio"
	"context"
	"io"
	"os/exec"
)

// batch is a long-running git command that reads requests on its standard input and answers each in turn.
// It saves starting a process for every file.
type batch struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func (r Repo) startBatch(ctx context.Context, args ...string) (*batch, error) {
	cmd := r.command(ctx, args...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &batch{cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout)}, nil
}

func (b *batch) close() {
	b.stdin.Close()
	_ = b.cmd.Wait() // Every answer has been read, so the exit status no longer matters.
}
