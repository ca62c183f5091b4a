package resolve

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container"
	"github.com/imgkey/imgkey/resolve/internal/container/mount"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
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
	NoPush  bool // keep the profile of what a lazy job reads on this machine
	Build   bool // on a miss, and publish nothing
	AsMe    bool // run as the caller, with a home that lasts
}

// Job is ready to be run with the docker command. The caller closes it once that has ended.
type Job struct {
	Args []string
	// Lazy means that the container's files are fetched as they are read, so only Close tells whether it had them all.
	Lazy  bool
	close func() error
}

// Close returns an error if a lazy job was killed because a file could not be fetched.
func (j *Job) Close() error {
	return j.close()
}

// PrepareJob makes one image ready for a container.
func (r *Resolver) PrepareJob(ctx context.Context, request JobRequest) (*Job, error) {
	t, err := r.one(ctx, request.Image)
	if err != nil {
		return nil, err
	}
	if request.Build {
		if _, err := r.Resolve(ctx, Request{Images: strings.Fields(request.Image), NoPush: true}); err != nil {
			return nil, err
		}
	}
	job, image, err := r.imageForJob(ctx, t, request)
	if err != nil {
		return nil, err
	}

	job.Args, err = container.Job{
		Image:    image,
		Settings: t.Run,
		Flags:    request.Flags,
		Command:  request.Command,
		Shell:    request.Shell,
		AsMe:     request.AsMe,
		WorkDir:  r.project.Dir,
		Root:     r.project.Root,
		Project:  r.project.LocalOwner(ctx),
		Dir:      r.machine.Dir,
	}.Arguments(ctx)
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	return job, nil
}

// imageForJob mounts or pulls the image, and returns its name in the engine.
func (r *Resolver) imageForJob(ctx context.Context, t target.Target, request JobRequest) (*Job, string, error) {
	if request.Lazy {
		visit, _ := r.mountLazily(ctx, t, lazyJob{command: request.Command, noPush: request.NoPush || request.Build})
		if visit != nil {
			return &Job{Lazy: true, close: func() error { return r.endLazyJob(ctx, t, visit) }}, visit.Ref, nil
		}
	}
	pulled, err := r.Pull(ctx, strings.Fields(request.Image)...)
	if err != nil {
		return nil, "", err
	}
	return &Job{close: func() error { return nil }}, pulled[0].Ref, nil
}

func (r *Resolver) endLazyJob(ctx context.Context, t target.Target, visit *mount.Visit) error {
	fetched, err := visit.End(ctx)
	if err != nil {
		return fmt.Errorf("the job was stopped, because a file of %s could not be fetched: %w", t.ID(), err)
	}
	r.log.Infof("%s: the job ran on a lazy image, and fetched %s", t.ID(), ui.Size(fetched))
	return nil
}

// RunCommand pulls one image, and returns the arguments of the docker command that runs a command in it with
// the checkout mounted. The flags are docker's own, and may override those that are given here.
func (r *Resolver) RunCommand(ctx context.Context, name string, flags, command []string) ([]string, error) {
	job, err := r.PrepareJob(ctx, JobRequest{Image: name, Flags: flags, Command: command})
	if err != nil {
		return nil, err
	}
	return job.Args, nil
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
	login := exec.CommandContext(ctx, dockerapi.Command(),
		"login", "--username", credentials.Username, "--password-stdin", r.project.RegistryHost())
	login.Stdin = strings.NewReader(credentials.Password)
	if out, err := login.CombinedOutput(); err != nil {
		return fmt.Errorf("docker login: %w: %s", err, out)
	}
	return nil
}
