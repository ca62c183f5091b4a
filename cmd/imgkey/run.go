package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in this checkout's image",
		ArgsUsage: "[IMAGE] [docker run flags] -- [COMMAND...]",
		Description: "It pulls the image, and mounts the checkout at " + resolve.Workspace + ". " +
			"With no command, on a terminal, it opens a shell. A flag that is not listed here goes to `docker run`." +
			example("imgkey run ci --lazy --gpus all -- pytest"),
		Flags: withProjectFlags(withLazyFlags(
			boolFlag(ownGroup, "lazy", "start at once, and fetch files as they are read", "IMGKEY_LAZY"),
			boolFlag(ownGroup, "no-push", "do not share what a lazy job read"),
			boolFlag(ownGroup, "build", "build the image on a miss, and publish nothing"),
			boolFlag(ownGroup, "as-me", "run as you, so that new files are yours", "IMGKEY_AS_ME"),
			&cli.StringSliceFlag{Name: dockerFlag, Hidden: true, KeepSpace: true},
		)...),
		Action: withResolver(runInImage),
	}
}

func runInImage(ctx context.Context, in invocation) error {
	image, command, err := imageAndCommand(in)
	if err != nil {
		return err
	}
	request := resolve.JobRequest{
		Image:   image,
		Flags:   in.StringSlice(dockerFlag),
		Command: command,
		Lazy:    in.Bool("lazy"),
		NoPush:  in.Bool("no-push"),
		Build:   in.Bool("build"),
		AsMe:    in.Bool("as-me"),
	}
	if isTerminal(os.Stdin) && isTerminal(os.Stdout) {
		request.Flags = append([]string{"--tty"}, request.Flags...)
		request.Shell = true
	}
	return runJob(ctx, in.resolver, request)
}

// imageAndCommand splits the arguments at the --.
func imageAndCommand(in invocation) (image string, command []string, err error) {
	args := in.Args().Slice()
	dashes := slices.Index(args, "--")
	if dashes < 0 && len(args) > 1 {
		corrected := insertDashes(args, in.StringSlice(dockerFlag), in.resolver.Names())
		return "", nil, fault.Invalid("a -- is missing before the command: write `imgkey run %s`",
			strings.Join(corrected, " "))
	}
	if dashes >= 0 {
		command = args[dashes+1:]
		args = args[:dashes]
	}
	image, err = in.oneImage(args)
	return image, command, err
}

// insertDashes guesses the command line that a user who left out the -- meant.
func insertDashes(args, dockerFlags, projectImages []string) []string {
	dashes := []string{"--"}
	omitsImage := len(projectImages) == 1 && projectImages[0] != args[0]
	if omitsImage {
		return slices.Concat(dockerFlags, dashes, args)
	}
	return slices.Concat(args[:1], dockerFlags, dashes, args[1:])
}
