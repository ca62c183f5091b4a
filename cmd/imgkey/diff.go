package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// maxShownFolders keeps the diff of two wholly different images to one screen.
const maxShownFolders = 12

func diffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show how two images differ in inputs, config, packages and files",
		ArgsUsage: "[IMAGE] A B",
		Description: "A and B are references, or git revisions of IMAGE. Either may also be IMAGE or IMAGE@REVISION. " +
			"It needs no engine." +
			example("imgkey diff ci origin/main HEAD"),
		Flags:  withProjectFlags(),
		Action: withResolver(runDiff),
	}
}

func runDiff(ctx context.Context, in invocation) error {
	a, b, err := diffOperands(in.Args().Slice())
	if err != nil {
		return err
	}
	difference, err := in.resolver.Compare(ctx, a, b)
	if err != nil {
		return err
	}
	if in.Bool("json") {
		return printJSON(in.App.Writer, []resolve.Difference{difference})
	}
	rows := differenceRows(difference)
	if len(rows) == 0 {
		logOf(in.Context).Infof("nothing differs")
	}
	return printTable(in.App.Writer, rows)
}

// diffOperands returns the two images that `A B` or `IMAGE A B` name.
func diffOperands(args []string) (a, b string, err error) {
	switch len(args) {
	case 2:
		return args[0], args[1], nil
	case 3:
		image := args[0]
		return image + "@" + args[1], image + "@" + args[2], nil
	default:
		return "", "", fault.Invalid("diff takes two images, " +
			"as in `imgkey diff ci origin/main HEAD` or `imgkey diff REF REF`")
	}
}

// differenceRows returns a row for each change: its kind, and what changed.
func differenceRows(difference resolve.Difference) [][]string {
	var rows [][]string
	for _, change := range difference.Inputs {
		rows = append(rows, []string{"input", change.String()})
	}
	for _, change := range difference.Config {
		rows = append(rows, []string{"config", change.String()})
	}
	for _, change := range difference.Packages {
		rows = append(rows, []string{"package", change.String()})
	}

	shown := min(len(difference.Folders), maxShownFolders)
	for _, folder := range difference.Folders[:shown] {
		summary := fmt.Sprintf("%s: %d added, %d removed, %d changed, %s",
			folder.Path, folder.Added, folder.Removed, folder.Changed, signedSize(folder.Growth))
		rows = append(rows, []string{"files", summary})
	}
	if hidden := len(difference.Folders) - shown; hidden > 0 {
		rows = append(rows, []string{"files", fmt.Sprintf("and in %d more folders, which --json lists", hidden)})
	}
	return rows
}

func signedSize(bytes int64) string {
	if bytes < 0 {
		return "-" + ui.Size(-bytes)
	}
	return "+" + ui.Size(bytes)
}
