package main

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/imgkey/imgkey/resolve"
)

// dockerFlag carries each word that flagsFirst found to be for `docker run`.
const dockerFlag = "docker-flag"

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in this checkout's image",
		ArgsUsage: "[IMAGE] [docker run flags] -- [COMMAND...]",
		Description: "It pulls the image, and mounts the checkout at " + resolve.Workspace + ". A flag that is not listed here goes to `docker run`." +
			example("imgkey run ci --gpus all -- pytest"),
		Flags: withProject(&cli.StringSliceFlag{Name: dockerFlag, Hidden: true, KeepSpace: true}),
		Action: opened(func(ctx context.Context, in invocation) error {
			names, command := in.Args().Slice(), []string(nil)
			if at := slices.Index(names, "--"); at >= 0 {
				names, command = names[:at], names[at+1:]
			}
			name, err := in.image(names)
			if err != nil {
				return err
			}
			flags := in.StringSlice(dockerFlag)
			if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
				flags = append([]string{"--tty"}, flags...)
			}
			args, err := in.resolver.RunCommand(ctx, name, flags, command)
			if err != nil {
				return err
			}
			docker, err := exec.LookPath("docker")
			if err != nil {
				return err
			}
			// Becoming docker leaves the terminal, the signals and the exit code to it.
			in.resolver.Close()
			return syscall.Exec(docker, append([]string{"docker"}, args...), os.Environ())
		}),
	}
}
