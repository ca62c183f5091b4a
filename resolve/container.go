package resolve

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/resolve/internal/container"
)

// Workspace is where a job has the checkout.
const Workspace = container.Workspace

// JobRequest describes a command to run in an image, with the checkout mounted.
type JobRequest struct {
	Image   string
	Flags   []string // docker's own, which may override imgkey's
	Command []string
	Shell   bool // with no command, open a shell and not the image's own command
	Lazy    bool // fetch the image's files as they are read, where that can be done
	NoPush  bool // keep the record of what a lazy job reads on this machine
	Build   bool // on a miss, and publish nothing
	AsMe    bool // run as the caller, with a home that lasts
}

// Job is ready to be run with the docker command. The caller closes it once that has ended.
type Job struct {
	Args []string
	// Lazy means that this process serves the container's files, and so must outlive it.
	Lazy  bool
	close func() error
}

// Close returns an error if a lazy job was killed because a file could not be fetched.
func (j *Job) Close() error { return j.close() }

// PrepareJob makes one image ready for a container.
func (r *Resolver) PrepareJob(ctx context.Context, request JobRequest) (*Job, error) {
	t, err := r.one(ctx, request.Image)
	if err == nil && request.Build {
		_, err = r.Resolve(ctx, Request{Images: strings.Fields(request.Image), NoPush: true})
	}
	if err != nil {
		return nil, err
	}
	ready, spelled := &Job{close: func() error { return nil }}, container.Job{
		Image: t.Ref.String(), Settings: t.Run, Flags: request.Flags, Command: request.Command, Shell: request.Shell, AsMe: request.AsMe,
		WorkDir: r.project.Dir, Root: r.project.Root, Project: r.project.LocalOwner(ctx), Dir: r.machine.Dir,
	}
	if session := r.startLazily(ctx, t, request); session != nil {
		spelled.Image, ready.Lazy, ready.close = session.Ref(), true, func() error { return r.endLazily(ctx, t, session) }
	} else {
		pulled, err := r.Pull(ctx, strings.Fields(request.Image)...)
		if err != nil {
			return nil, err
		}
		spelled.Image = pulled[0].Ref
	}
	if ready.Args, err = spelled.Arguments(ctx); err != nil {
		return nil, errors.Join(err, ready.Close())
	}
	return ready, nil
}

// RunCommand pulls one image, and returns the arguments of the docker command that runs a command in it with
// the checkout mounted. The flags are docker's own, and may override those that are given here.
func (r *Resolver) RunCommand(ctx context.Context, name string, flags, command []string) ([]string, error) {
	ready, err := r.PrepareJob(ctx, JobRequest{Image: name, Flags: flags, Command: command})
	if err != nil {
		return nil, err
	}
	return ready.Args, nil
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
	login := exec.CommandContext(ctx, dockerapi.Command(), "login", "--username", credentials.Username, "--password-stdin", r.project.RegistryHost())
	login.Stdin = strings.NewReader(credentials.Password)
	if out, err := login.CombinedOutput(); err != nil {
		return fmt.Errorf("docker login: %w: %s", err, out)
	}
	return nil
}
