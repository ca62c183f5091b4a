package git

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

// Mode is the type of an entry of a tree object.
type Mode string

// The modes that git writes. Any other is a regular file.
const (
	ModeTree       Mode = "40000"
	ModeExecutable Mode = "100755"
	ModeLink       Mode = "120000"
	ModeSubmodule  Mode = "160000"
)

// Entry is one entry of a tree object.
type Entry struct {
	Name string
	Mode Mode
	ID   string
}

// Objects reads a repository's objects through one git process. It is safe for concurrent use.
type Objects struct {
	mu      sync.Mutex
	catFile *batch
	trees   map[string][]Entry // those already parsed, by id
}

// Objects starts a reader, which the caller closes.
func (r Repo) Objects(ctx context.Context) (*Objects, error) {
	catFile, err := r.startBatch(ctx, "cat-file", "--batch")
	if err != nil {
		return nil, err
	}
	return &Objects{catFile: catFile, trees: map[string][]Entry{}}, nil
}

// Close ends the git process.
func (o *Objects) Close() {
	o.catFile.close()
}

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
	_, content, err := o.read(id)
	if err != nil {
		return nil, err
	}
	entries, err := parseTree(id, content)
	if err != nil {
		return nil, err
	}
	o.trees[id] = entries
	return entries, nil
}

// parseTree decodes a tree object. Each entry is "MODE NAME", a zero byte, and an id in binary.
func parseTree(id string, content []byte) ([]Entry, error) {
	idSize := hex.DecodedLen(len(id)) // SHA-1 or SHA-256, like the tree's own id
	var entries []Entry
	for len(content) > 0 {
		header, rest, _ := bytes.Cut(content, []byte{0})
		if len(rest) < idSize {
			return nil, fmt.Errorf("git tree %s is damaged", id)
		}
		mode, name, _ := strings.Cut(string(header), " ")
		entries = append(entries, Entry{Name: name, Mode: Mode(mode), ID: hex.EncodeToString(rest[:idSize])})
		content = rest[idSize:]
	}
	return entries, nil
}

// read asks for one object. Git answers with the line "ID TYPE SIZE", the content, and a newline.
// The caller holds o.mu.
func (o *Objects) read(name string) (id string, content []byte, err error) {
	if _, err := fmt.Fprintln(o.catFile.stdin, name); err != nil {
		return "", nil, fmt.Errorf("git cat-file: %w", err)
	}
	line, err := o.catFile.stdout.ReadString('\n')
	header := strings.Fields(line)
	if err != nil || len(header) != 3 {
		return "", nil, fmt.Errorf("this clone lacks the git object %s", name)
	}
	size, err := strconv.Atoi(header[2])
	if err != nil {
		return "", nil, err
	}
	content = make([]byte, size+len("\n"))
	if _, err := io.ReadFull(o.catFile.stdout, content); err != nil {
		return "", nil, err
	}
	return header[0], content[:size], nil
}
