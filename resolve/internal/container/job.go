// Package container spells out the `docker run` of a command in a checkout, and runs an image's test.
// It knows nothing of where the image comes from.
package container

import (
	"context"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Workspace is where the checkout is mounted.
const Workspace = "/workspace"

// Job is one container.
type Job struct {
	Image    string
	Settings target.Run
	Flags    []string // docker's own, which may override all others
	Command  []string
	Shell    bool // with no command, open a shell and not the image's own command
	AsMe     bool
	WorkDir  string // on this machine
	Root     string // of the project
	Project  string // tells its caches from those of others
	Dir      cachedir.Dir
}

var shell = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

// Arguments returns those of the docker command.
func (j Job) Arguments(ctx context.Context) ([]string, error) {
	root, gitFlags := checkout(ctx, j.Dir, j.Root)
	userFlags, err := j.user(ctx)
	if err != nil {
		return nil, err
	}
	args := slices.Concat(
		[]string{"run", "--rm"},
		initFlag(),
		[]string{"--interactive", "--workdir", j.workDir(root)},
		bind(root, Workspace),
		gitFlags,
		userFlags,
	)
	for _, pair := range j.Settings.Env {
		args = append(args, "--env="+pair)
	}
	for _, volume := range j.Settings.Volumes {
		args = append(args, "--volume="+volume)
	}
	command := j.Command
	if len(command) == 0 && j.Shell {
		command = shell
	}
	return slices.Concat(args, j.Settings.Flags, j.Flags, []string{j.Image}, command), nil
}

// workDir returns the container's working folder, given the folder that is mounted.
func (j Job) workDir(root string) string {
	configured := j.Settings.WorkDir
	if path.IsAbs(configured) {
		return configured
	}
	if configured != "" {
		project, _ := dockerctx.Within(root, j.Root)
		return path.Join(Workspace, project, configured)
	}
	below, _ := dockerctx.Within(root, j.WorkDir)
	return path.Join(Workspace, below)
}

// initFlag passes signals on to a command that, as process 1, would ignore them. Podman needs a helper for that.
func initFlag() []string {
	if dockerapi.Command() == dockerapi.Podman && !hasPodmanInit() {
		return nil
	}
	return []string{"--init"}
}

func hasPodmanInit() bool {
	if _, err := os.Stat("/usr/libexec/podman/catatonit"); err == nil {
		return true
	}
	_, err := exec.LookPath("catatonit")
	return err == nil
}

func mount(kind, source, target string, options ...string) []string {
	quote := func(field string) string { return `"` + strings.ReplaceAll(field, `"`, `""`) + `"` }
	fields := []string{"type=" + kind, quote("source=" + source), quote("target=" + target)}
	return []string{"--mount", strings.Join(append(fields, options...), ",")}
}

func bind(source, target string, options ...string) []string {
	return mount("bind", source, target, options...)
}
