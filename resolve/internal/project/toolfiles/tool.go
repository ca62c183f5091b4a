package toolfiles

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	dockerconfig "github.com/docker/cli/cli/config"

	"github.com/imgkey/imgkey/hashing"
)

// tool is files that a program reads together, from one folder.
type tool struct {
	Reader
	dir   string
	files []string
}

// invocation is one run of a tool.
type invocation struct {
	command []string
	stdin   []byte
}

// complaint is what a tool said when it refused its files.
type complaint string

func (c complaint) Error() string { return string(c) }

// Memo spares evaluating the same files again, as for another commit. It is safe for concurrent use.
type Memo struct {
	outputs sync.Map // of func() ([]byte, error)
}

// findPlugin returns the start of the command line of a Docker plugin, or nil.
// Going through docker takes twice as long, and there may be none.
func findPlugin(name string) []string {
	program := "docker-" + name
	candidates := []string{
		filepath.Join(dockerconfig.Dir(), "cli-plugins", program),
		filepath.Join("/usr/local/lib/docker/cli-plugins", program),
		filepath.Join("/usr/libexec/docker/cli-plugins", program),
		program,
	}
	if name == "buildx" {
		candidates = append(candidates, name)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return []string{path}
		}
	}
	if _, err := exec.LookPath("docker"); err == nil {
		return []string{"docker", name}
	}
	return nil
}

// fileFlags names the files from the tool's folder, which is right in a copy too.
func (t tool) fileFlags() []string {
	var flags []string
	for _, file := range t.files {
		relative, _ := filepath.Rel(t.dir, file) // Both are absolute.
		flags = append(flags, "--file="+relative)
	}
	return flags
}

// output returns what the tool prints for the files of the checkout, or of the commit.
func (t tool) output(ctx context.Context, call invocation) ([]byte, error) {
	if !t.Commit {
		return t.runOnce(call, nil, func() ([]byte, error) { return t.runBelow(ctx, "", call) })
	}
	// The tool gets a copy of the files that it seems to need, and then of each that it complains of.
	files := t.mentioned()
	for {
		out, err := t.runOnCopy(ctx, call, files.contents)
		said, refused := errors.AsType[complaint](err)
		if !refused || !files.addNamedIn(string(said)) {
			return out, err
		}
	}
}

func (t tool) runOnCopy(ctx context.Context, call invocation, contents map[string][]byte) ([]byte, error) {
	return t.runOnce(call, contents, func() ([]byte, error) {
		root, err := os.MkdirTemp("", "imgkey")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(root)
		if err := t.writeCopy(root, contents); err != nil {
			return nil, err
		}
		return t.runBelow(ctx, root, call)
	})
}

// runOnce remembers the result of a call on these contents, which are nil for the checkout.
func (t tool) runOnce(call invocation, contents map[string][]byte, run func() ([]byte, error)) ([]byte, error) {
	id := hashing.Text(fmt.Sprintf("%q %q %q %q", t.dir, call, contents, t.Env))
	once, _ := t.Memo.outputs.LoadOrStore(id, sync.OnceValues(run))
	return once.(func() ([]byte, error))()
}

func (t tool) writeCopy(root string, contents map[string][]byte) error {
	if err := os.MkdirAll(root+t.dir, 0o700); err != nil {
		return err
	}
	for path, content := range contents {
		if err := os.MkdirAll(filepath.Dir(root+path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(root+path, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// runBelow runs the tool on the files as they are below root, which is empty for the real ones.
// What it prints has the real paths.
func (t tool) runBelow(ctx context.Context, root string, call invocation) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, call.command[0], call.command[1:]...)
	cmd.Dir = root + t.dir
	cmd.Env = append(slices.Clone(t.Env), "PWD="+cmd.Dir)
	cmd.Stdin = bytes.NewReader(call.stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		said := cmp.Or(strings.TrimSpace(stderr.String()), err.Error())
		return nil, complaint(strings.ReplaceAll(said, root, ""))
	}
	return bytes.ReplaceAll(out, []byte(root), nil), nil
}
