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
		Description: "By itself it adds the pins that are missing, and moves none. NAME is a source, a base as it is written,\n" +
			"or an image for its bases." + example("imgkey lock --update torch"),
		Flags: withBuilder(
			toggle("", "update", "move the named pins, or all, and those that follow from them"),
			toggle("", "check", "write nothing, and exit 1 if an update would move a pin"),
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			changes, err := in.resolver.Lock(ctx, resolve.LockRequest{Update: in.Bool("update"), Check: in.Bool("check"), Names: in.Args().Slice()})
			if err != nil {
				return err
			}
			if in.Bool("check") && len(changes) > 0 {
				err = errors.New("imgkey.lock has drifted: `imgkey lock --update` brings it up to date")
			}
			if in.Bool("json") {
				return errors.Join(err, printJSON(in.App.Writer, append([]string{}, changes...)))
			}
			return errors.Join(err, printLines(in.App.Writer, changes))
		}),
	}
}
