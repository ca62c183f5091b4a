package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// shownFolders keeps a rebuild of everything to one screen.
const shownFolders = 12

func diffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show how two images differ in inputs, config, packages and files",
		ArgsUsage: "[IMAGE] A B",
		Description: "A and B are references, or git revisions of IMAGE. Either may also be IMAGE or IMAGE@REVISION. It needs no engine." +
			example("imgkey diff ci origin/main HEAD"),
		Flags: withProject(),
		Action: opened(func(ctx context.Context, in invocation) error {
			args := in.Args().Slice()
			if len(args) == 3 {
				args = []string{args[0] + "@" + args[1], args[0] + "@" + args[2]}
			}
			if len(args) != 2 {
				return fault.Invalid("diff takes two images, as in `imgkey diff ci origin/main HEAD` or `imgkey diff REF REF`")
			}
			d, err := in.resolver.Compare(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			if in.Bool("json") {
				return printJSON(in.App.Writer, []resolve.Difference{d})
			}
			rows := differenceRows(d)
			if rows == nil {
				logOf(in.Context).Infof("nothing differs")
			}
			return printTable(in.App.Writer, rows)
		}),
	}
}

func differenceRows(d resolve.Difference) (rows [][]string) {
	for _, change := range d.Inputs {
		rows = append(rows, []string{"input", change.String()})
	}
	for _, change := range d.Config {
		rows = append(rows, []string{"config", change.String()})
	}
	for _, change := range d.Packages {
		rows = append(rows, []string{"package", change.String()})
	}
	for i, folder := range d.Folders {
		if i == shownFolders {
			return append(rows, []string{"files", fmt.Sprintf("and in %d more folders, which --json lists", len(d.Folders)-i)})
		}
		growth := "+" + ui.Size(folder.Growth)
		if folder.Growth < 0 {
			growth = "-" + ui.Size(-folder.Growth)
		}
		rows = append(rows, []string{"files", fmt.Sprintf("%s: %d added, %d removed, %d changed, %s", folder.Path, folder.Added, folder.Removed, folder.Changed, growth)})
	}
	return rows
}

// showRefreshes says what each refresh has changed, in the log and in the step's summary.
func showRefreshes(c *cli.Context, resolver *resolve.Resolver, results []resolve.Result) (err error) {
	for _, result := range results {
		if result.Replaced == "" || c.Bool("quiet") && !actions.HasSummary() {
			continue
		}
		ref, log := cache.ParseRef(result.Ref), logOf(c)
		d, problem := resolver.Compare(c.Context, ref.With(result.Replaced).String(), ref.With(result.Digest).String())
		if problem != nil {
			log.Warnf("%s: cannot tell what the refresh changed: %v", result.Name, problem)
			continue
		}
		rows := differenceRows(d)
		if rows == nil {
			rows = [][]string{{"nothing", "but the times of files"}}
		}
		log.Infof("%s: the refresh changed:", result.Name)
		for _, row := range rows {
			log.Infof("  %-8s %s", row[0], ui.Escape(row[1]))
		}
		err = errors.Join(err, actions.AddTable(append([][]string{{result.Name, "the refresh changed"}}, rows...)))
	}
	return err
}
