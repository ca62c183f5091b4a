package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// This file stands in for the `container:` of a GitHub job, whose runner would pull the whole image before any step.

// containerVariable tells a job's later steps which container the action has started.
const containerVariable = "IMGKEY_CONTAINER"

const (
	// awaitJobEnd is the container's own command. The runner empties its temporary folder at the end of each job.
	awaitJobEnd = `while [ -e "$IMGKEY_JOB_FILE" ]; do sleep 2; done`
	// withAddedPath puts before the image's PATH what earlier steps have added, as GitHub does.
	withAddedPath = `PATH=$IMGKEY_ADDED_PATH$PATH; unset IMGKEY_ADDED_PATH; exec "$@"`
)

func stepCommand() *cli.Command {
	return &cli.Command{
		Name:      "step",
		Hidden:    true,
		Usage:     "run a step of a GitHub job in the container that the action has started",
		ArgsUsage: "[COMMAND...] SCRIPT",
		Description: "It is a workflow's `shell`. With no command, `sh -e` runs the script." +
			example("imgkey step bash -eo pipefail {0}"),
		SkipFlagParsing: true,
		Action:          runStep,
	}
}

// startJobContainer starts a container that has the job's folders at their own paths, and that ends with the job.
func startJobContainer(ctx context.Context, resolver *resolve.Resolver, inputs actionInputs) error {
	folders := actions.JobFolders()
	if len(folders) == 0 {
		return fault.Invalid("the input container works only in a job of GitHub Actions")
	}
	jobFile, err := os.CreateTemp(actions.TempFolder(), "imgkey-job-")
	if err != nil {
		return err
	}
	jobFile.Close()

	flags := []string{"--detach", "--entrypoint=sh", "--env=IMGKEY_JOB_FILE=" + jobFile.Name()}
	for _, folder := range folders {
		flags = append(flags, "--volume="+folder+":"+folder)
	}
	request := actionJob(inputs)
	request.Flags = append(flags, request.Flags...)
	request.Command = []string{"-c", awaitJobEnd}
	job, err := resolver.PrepareJob(ctx, request)
	if err != nil {
		return err
	}

	docker := exec.CommandContext(ctx, dockerapi.Command(), job.Args...)
	docker.Stderr = os.Stderr
	id, runErr := docker.Output()
	if err := job.Close(); err != nil {
		return err
	}
	if runErr != nil {
		return fmt.Errorf("starting the job's container: %w", runErr)
	}
	return actions.SetVariable(containerVariable, strings.TrimSpace(string(id)))
}

func runStep(c *cli.Context) error {
	command := c.Args().Slice()
	container := os.Getenv(containerVariable)
	switch {
	case len(command) == 0:
		return fault.Invalid("the script is missing: write `shell: imgkey step {0}`")
	case container == "":
		return fault.Invalid("this job has no container yet: use the action with `container: true` before this step, " +
			"or give this step `shell: bash` to run it on the runner")
	case len(command) == 1:
		command = []string{"sh", "-e", command[0]}
	}
	docker, err := exec.LookPath(dockerapi.Command())
	if err != nil {
		return err
	}
	workDir, err := os.Getwd()
	if err != nil {
		return err
	}
	names, addedPath, err := actions.StepEnvironment()
	if err != nil {
		return err
	}

	// Only the names are on the command line, since the values may be secrets.
	args := []string{filepath.Base(docker), "exec", "--workdir=" + workDir, "--env=IMGKEY_ADDED_PATH=" + addedPath}
	for _, name := range names {
		args = append(args, "--env="+name)
	}
	args = slices.Concat(args, []string{container, "sh", "-c", withAddedPath, "sh"}, command)
	return syscall.Exec(docker, args, os.Environ())
}
