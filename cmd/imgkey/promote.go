package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func promoteCommand() *cli.Command {
	return &cli.Command{
		Name:      "promote",
		Usage:     "copy published images to another registry",
		ArgsUsage: "[IMAGE...] --to REGISTRY",
		Description: "Each keeps its digest, and takes its signatures and attestations along. It builds nothing." +
			example("imgkey promote ci --to registry.example.com/release"),
		Flags: withProjectFlags(
			stringFlag(ownGroup, "to", "copy to `HOST/PATH`"),
			boolFlag(ownGroup, "force", "replace a later build of the same key there"),
			leaseTimeoutFlag(),
		),
		Action: withResolver(runPromote),
	}
}

func runPromote(ctx context.Context, in invocation) error {
	results, err := in.resolver.Promote(ctx, resolve.PromoteRequest{
		Images: in.Args().Slice(),
		To:     in.String("to"),
		Force:  in.Bool("force"),
	})
	if len(results) == 0 {
		return err
	}
	// An image that failed does not hide those that were copied.
	printErr := printRefs(in.Context, results)
	return errors.Join(err, printErr)
}
