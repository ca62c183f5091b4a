package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"
)

func keyCommand() *cli.Command {
	return &cli.Command{
		Name:        "key",
		Usage:       "print each image's key",
		ArgsUsage:   "[IMAGE...]",
		Description: "It needs no git repository, network or engine." + example("imgkey key --at origin/main"),
		Flags:       withBuilder(),
		Action: opened(func(ctx context.Context, in invocation) error {
			results, err := in.resolver.Keys(ctx, in.Args().Slice()...)
			if len(results) == 0 {
				return err
			}
			if in.Bool("json") {
				return errors.Join(err, printJSON(in.App.Writer, results))
			}
			var lines []string
			for _, result := range results {
				lines = append(lines, string(result.Key)+"  "+result.Name)
			}
			return errors.Join(err, printLines(in.App.Writer, lines))
		}),
	}
}
