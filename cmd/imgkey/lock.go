package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func lockCommand() *cli.Command {
	return &cli.Command{
		Name:      "lock",
		Usage:     "pin base images and git sources in imgkey.lock",
		ArgsUsage: "[--update [NAME...]]",
		Description: "By itself it adds the pins that are missing, and moves none. " +
			"NAME is a source, a base as it is written, or an image for its bases." +
			example("imgkey lock --update torch"),
		Flags: withBuilderFlags(
			boolFlag(ownGroup, "update", "move the named pins, or all, and those that follow from them"),
			boolFlag(ownGroup, "check", "write nothing, and exit 1 if an update would move a pin"),
		),
		Action: withResolver(runLock),
	}
}

func runLock(ctx context.Context, in invocation) error {
	changes, err := in.resolver.Lock(ctx, resolve.LockRequest{
		Names:  in.Args().Slice(),
		Update: in.Bool("update"),
		Check:  in.Bool("check"),
	})
	if err != nil {
		return err
	}

	var failure error
	if in.Bool("check") && len(changes) > 0 {
		failure = errors.New("imgkey.lock has drifted: `imgkey lock --update` brings it up to date")
	}
	err = printList(in.Context, changes)
	return errors.Join(failure, err)
}
