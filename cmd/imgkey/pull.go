package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"
)

func pullCommand() *cli.Command {
	return &cli.Command{
		Name:        "pull",
		Usage:       "bring this checkout's image into the Docker engine",
		ArgsUsage:   "[IMAGE...]",
		Description: "It builds nothing. The image is also tagged NAME, or NAME:VARIANT." + example("imgkey pull ci --at origin/main"),
		Flags:       withBuilder(),
		Action: opened(func(ctx context.Context, in invocation) error {
			results, err := in.resolver.Pull(ctx, in.Args().Slice()...)
			if len(results) == 0 {
				return err
			}
			return errors.Join(err, printRefs(in.Context, results))
		}),
	}
}
