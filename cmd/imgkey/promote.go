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
		Flags: withProject(
			text("", "to", "copy to `HOST/PATH`"),
			toggle("", "force", "replace a later build of the same key there"),
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			results, err := in.resolver.Promote(ctx, resolve.PromoteRequest{Images: in.Args().Slice(), To: in.String("to"), Force: in.Bool("force")})
			if len(results) == 0 {
				return err
			}
			return errors.Join(err, printRefs(in.Context, results))
		}),
	}
}
