package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func keyCommand() *cli.Command {
	return &cli.Command{
		Name:        "key",
		Usage:       "print each image's key",
		ArgsUsage:   "[IMAGE...]",
		Description: "It needs no git repository, network or engine." + example("imgkey key --at origin/main"),
		Flags:       withBuilderFlags(),
		Action:      withResolver(runKey),
	}
}

func runKey(ctx context.Context, in invocation) error {
	results, err := in.resolver.Keys(ctx, in.Args().Slice()...)
	if len(results) == 0 {
		return err
	}
	// An image that is broken does not hide the keys of the others.
	printErr := printKeys(in.Context, results)
	return errors.Join(err, printErr)
}

func printKeys(c *cli.Context, results []resolve.Result) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, results)
	}
	var lines []string
	for _, result := range results {
		lines = append(lines, string(result.Key)+"  "+result.Name)
	}
	return printLines(c.App.Writer, lines)
}
