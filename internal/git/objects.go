package git

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

// Mode is the type of an entry of a tree object.
type Mode string

// The modes that git writes.
const (
	ModeTree       Mode = "40000"
	ModeExecutable Mode = "100755"
	ModeLink       Mode = "120000"
	ModeSubmodule  Mode = "160000"
)

// Entry is one line of a tree object.
type Entry struct {
	Name string
	Mode Mode
	ID   string
}

// conversation is a long-running git command that answers one question at a time.
type conversation struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (r Repo) converse(ctx context.Context, args ...string) (*conversation, error) {
	cmd := r.command(ctx, args...)
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &conversation{cmd: cmd, in: in, out: bufio.NewReader(out)}, cmd.Start()
}

func (c *conversation) end() {
	c.in.Close()
	_ = c.cmd.Wait() // Every answer that was wanted has been read.
}

// Objects reads a repository's objects through one git process. It is safe for concurrent use.
type Objects struct {
	Repo  Repo
	mu    sync.Mutex
	batch *conversation
	trees map[string][]Entry
}

// Objects starts a reader, which the caller closes.
func (r Repo) Objects(ctx context.Context) (*Objects, error) {
	batch, err := r.converse(ctx, "cat-file", "--batch")
	return &Objects{Repo: r, batch: batch, trees: map[string][]Entry{}}, err
}

// Close ends the git process.
func (o *Objects) Close() { o.batch.end() }

// Blob returns the content of an object.
func (o *Objects) Blob(id string) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, content, err := o.read(id)
	return content, err
}

// RootTree returns the id of a commit's tree.
func (o *Objects) RootTree(commit string) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	id, _, err := o.read(commit + "^{tree}")
	return id, err
}

// Tree returns the entries of a tree object.
func (o *Objects) Tree(id string) ([]Entry, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if entries, ok := o.trees[id]; ok {
		return entries, nil
	}
	_, rest, err := o.read(id)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for idLen := len(id) / 2; len(rest) > 0; rest = rest[idLen:] {
		var head []byte
		if head, rest, _ = bytes.Cut(rest, []byte{0}); len(rest) < idLen {
			return nil, fmt.Errorf("git tree %s is damaged", id)
		}
		mode, name, _ := strings.Cut(string(head), " ")
		entries = append(entries, Entry{Name: name, Mode: Mode(mode), ID: hex.EncodeToString(rest[:idLen])})
	}
	o.trees[id] = entries
	return entries, nil
}

func (o *Objects) read(name string) (id string, content []byte, err error) {
	if _, err := fmt.Fprintln(o.batch.in, name); err != nil {
		return "", nil, fmt.Errorf("git cat-file: %w", err)
	}
	line, err := o.batch.out.ReadString('\n')
	header := strings.Fields(line)
	if err != nil || len(header) != 3 {
		return "", nil, fmt.Errorf("this clone lacks the git object %s", name)
	}
	size, err := strconv.Atoi(header[2])
	if err != nil {
		return "", nil, err
	}
	content = make([]byte, size+1) // and git's closing newline
	_, err = io.ReadFull(o.batch.out, content)
	return header[0], content[:size], err
}
