package scaffold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// stub stands in for a program that would build, push or change the machine. It writes down its folder and its
// arguments, and for docker it keeps a copy of the script's folder, which the script may clean up afterwards.
const stub = `#!/bin/sh
call=$IMGKEY_CALLS/$(ls "$IMGKEY_CALLS" | wc -l | tr -d ' ')
mkdir "$call"
printf '%s\0' "$(pwd -P)" "${0##*/}" "$@" >"$call/argv"
case "${0##*/} $*" in docker*build*) cp -RP "$IMGKEY_FOLDER" "$call/folder" ;; esac
`

var stubbed = []string{"docker", "podman", "sudo", "systemctl", "service", "aws"}

const (
	placeholderRef = "imgkey.invalid/image:tag"
	// runLimit is ample for a script whose docker does nothing.
	runLimit = 2 * time.Minute
)

// recorder runs a build script in a copy of the project.
type recorder struct {
	dir, root, folder, script string
	original                  string // the folder that folder is a copy of
}

// call is one run of a stubbed program.
type call struct {
	dir      string
	argv     []string
	snapshot string // of the script's folder
}

func newRecorder(ctx context.Context, p *project.Project, dir, script string) (*recorder, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	r := &recorder{dir: dir, root: filepath.Join(dir, "project")}
	r.script = filepath.Join(r.root, script)
	r.folder = filepath.Dir(r.script)
	r.original = filepath.Dir(p.OnDisk(script))
	for _, program := range stubbed {
		if err := create(filepath.Join(dir, "bin", program), []byte(stub)); err != nil {
			return nil, err
		}
	}
	for _, name := range p.ListFiles(ctx) {
		if err := copyFile(p.OnDisk(name), filepath.Join(r.root, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	// So that a script which asks git for the root is told of the copy.
	return r, exec.CommandContext(ctx, "git", "init", "-q", r.root).Run()
}

func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(to, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm()|0o200)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// run runs the script with none of the user's environment, and then puts its folder back as it was.
// The calls are valid until the next run.
func (r *recorder) run(ctx context.Context, name string) ([]call, error) {
	log := filepath.Join(r.dir, "calls")
	if err := os.RemoveAll(log); err != nil {
		return nil, err
	}
	if err := os.Mkdir(log, 0o700); err != nil {
		return nil, err
	}
	before, err := dockerctx.Walk(dockerctx.WorkTree(r.folder), ".")
	if err != nil {
		return nil, err
	}

	runErr := r.runScript(ctx, name, log)
	if err := r.reset(before); err != nil {
		return nil, err
	}
	calls := readCalls(log)
	if checksImage(calls) {
		return calls, nil // Its checks of the image cannot pass with a docker that only records.
	}
	return calls, runErr
}

func (r *recorder) runScript(ctx context.Context, name, log string) error {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "bash", "-c", `"$0" "$@"`, r.script, name, "-t", placeholderRef)
	cmd.Dir = r.folder
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.Env = []string{
		"PATH=" + filepath.Join(r.dir, "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + r.dir,
		"IMGKEY_CALLS=" + log,
		"IMGKEY_FOLDER=" + r.folder,
		"DOCKER_HOST=unix://" + filepath.Join(r.dir, "no-engine"),
	}
	if err := proc.Run(ctx, cmd); err != nil {
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		return fmt.Errorf("%w: %s", err, strings.Join(lines[max(0, len(lines)-3):], "; "))
	}
	return nil
}

func readCalls(log string) []call {
	var calls []call
	for n := 0; ; n++ {
		folder := filepath.Join(log, strconv.Itoa(n))
		argv, err := os.ReadFile(filepath.Join(folder, "argv"))
		if err != nil {
			return calls
		}
		words := strings.Split(strings.TrimSuffix(string(argv), "\x00"), "\x00")
		calls = append(calls, call{dir: words[0], argv: words[1:], snapshot: filepath.Join(folder, "folder")})
	}
}

// checksImage reports whether the last thing that a script did was to run the image that it had built.
func checksImage(calls []call) bool {
	built := slices.ContainsFunc(calls, func(c call) bool {
		_, isBuild := c.buildArguments()
		return isBuild
	})
	if !built {
		return false
	}
	last := calls[len(calls)-1].argv
	return len(last) > 1 && last[0] == "docker" && last[1] == "run"
}

// reset copies the folder afresh, so that the run for one name leaves nothing to that for the next.
func (r *recorder) reset(files []dockerctx.File) error {
	if err := os.RemoveAll(r.folder); err != nil {
		return err
	}
	for _, file := range files {
		if err := copyFile(filepath.Join(r.original, file.Path), filepath.Join(r.folder, file.Path)); err != nil {
			return err
		}
	}
	return nil
}
