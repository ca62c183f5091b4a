package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"
)

func pullCommand() *cli.Command {
	return &cli.Command{
		Name:      "pull",
		Usage:     "bring this checkout's image into the Docker engine",
		ArgsUsage: "[IMAGE...]",
		Description: "It builds nothing. The image is also tagged NAME, or NAME:VARIANT." +
			example("imgkey pull ci --at origin/main"),
		Flags:  withBuilderFlags(),
		Action: withResolver(runPull),
	}
}

func runPull(ctx context.Context, in invocation) error {
	results, err := in.resolver.Pull(ctx, in.Args().Slice()...)
	if len(results) == 0 {
		return err
	}
	// An image that failed does not hide those that were pulled.
	printErr := printRefs(in.Context, results)
	return errors.Join(err, printErr)
}
