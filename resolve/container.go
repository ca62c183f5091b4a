package resolve

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// Workspace is where RunCommand mounts the checkout.
const Workspace = "/workspace"

// RunCommand pulls one image, and returns the arguments of the docker command that runs a command in it with
// the checkout mounted. The flags are docker's own, and may override those that are given here.
func (r *Resolver) RunCommand(ctx context.Context, name string, flags, command []string) ([]string, error) {
	image, err := r.one(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := r.Pull(ctx, strings.Fields(name)...); err != nil {
		return nil, err
	}
	root := r.project.Root
	if top := r.project.Git.Ask(ctx, "rev-parse", "--show-toplevel"); top != "" {
		root = top
	}
	below, _ := dockerctx.Within(root, r.project.Dir)
	// --init passes signals on to a command that, as process 1, would ignore them.
	args := []string{
		"run", "--rm", "--init", "--interactive", "--workdir", path.Join(Workspace, below),
		"--mount", `type=bind,"source=` + strings.ReplaceAll(root, `"`, `""`) + `",target=` + Workspace,
	}
	return append(append(append(args, flags...), image.Ref.String()), command...), nil
}

// LogInDocker gives the docker command a token for the registry, if that is an ECR, from the AWS credentials.
// imgkey needs none for itself, but a build script or a later `docker pull` does.
func (r *Resolver) LogInDocker(ctx context.Context) error {
	if !r.online() {
		return nil
	}
	credentials, err := r.registry.ECRLogin(ctx)
	if credentials == nil || err != nil {
		return err
	}
	login := exec.CommandContext(ctx, "docker", "login", "--username", credentials.Username, "--password-stdin", r.project.RegistryHost())
	login.Stdin = strings.NewReader(credentials.Password)
	if out, err := login.CombinedOutput(); err != nil {
		return fmt.Errorf("docker login: %w: %s", err, out)
	}
	return nil
}
