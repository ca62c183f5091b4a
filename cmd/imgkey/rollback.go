package main

import (
	"context"

	"github.com/urfave/cli/v2"
)

func rollbackCommand() *cli.Command {
	return &cli.Command{
		Name:      "rollback",
		Usage:     "put back the image that the last refresh replaced",
		ArgsUsage: "[IMAGE]",
		Description: "Its children, its other tags and `last` go back with it. It builds nothing." +
			example("imgkey rollback ci"),
		Flags:  withProjectFlags(leaseTimeoutFlag()),
		Action: withResolver(runRollback),
	}
}

func runRollback(ctx context.Context, in invocation) error {
	name, err := in.oneImage(in.Args().Slice())
	if err != nil {
		return err
	}
	results, err := in.resolver.Rollback(ctx, name)
	if err != nil {
		return err
	}
	return printRefs(in.Context, results)
}
