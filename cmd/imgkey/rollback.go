package main

import (
	"context"
	"errors"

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
	if results == nil {
		return err
	}
	return errors.Join(err, printRefs(in.Context, results))
}
