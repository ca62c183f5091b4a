package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func pullCommand() *cli.Command {
	return &cli.Command{
		Name:      "pull",
		Usage:     "bring this checkout's image into the Docker engine",
		ArgsUsage: "[IMAGE...]",
		Description: "It builds nothing. The image is also tagged NAME, or NAME:VARIANT. " +
			"With --lazy it prints a name of this machine, which any docker command can start." +
			example("imgkey pull ci --at origin/main"),
		Flags: withBuilderFlags(withLazyFlags(
			boolFlag(ownGroup, "lazy", "return at once, and fetch files as containers read them"),
			boolFlag(ownGroup, "no-push", "do not share what those containers read"),
		)...),
		Action: withResolver(runPull),
	}
}

func runPull(ctx context.Context, in invocation) error {
	results, err := pull(ctx, in)
	if len(results) == 0 {
		return err
	}
	// An image that failed does not hide those that were pulled.
	printErr := printRefs(in.Context, results)
	return errors.Join(err, printErr)
}

func pull(ctx context.Context, in invocation) ([]resolve.Result, error) {
	if in.Bool("lazy") {
		return in.resolver.PullLazily(ctx, resolve.LazyPull{Images: in.Args().Slice(), NoPush: in.Bool("no-push")})
	}
	return in.resolver.Pull(ctx, in.Args().Slice()...)
}
