package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:        "ls",
		Usage:       "list the images on this machine, or in the registry",
		ArgsUsage:   "[IMAGE...]",
		Description: "FREES is what deleting that image alone would free." + example("imgkey ls --remote"),
		Flags:       withScope(),
		Action: opened(func(ctx context.Context, in invocation) error {
			items, err := in.resolver.List(ctx, in.scope())
			if err != nil {
				return err
			}
			if in.Bool("json") {
				return printJSON(in.App.Writer, items)
			}
			rows := [][]string{{"NAME", "KEY", "SIZE", "FREES", "AGE", "LAST USE", "WHERE", "NEEDED"}}
			for _, item := range items {
				rows = append(rows, []string{item.Name, shortKey(item), ui.Size(item.Size), ui.Size(item.Frees), since(item.Created), since(item.LastUsed), item.Place, whetherNeeded(item)})
			}
			return printTable(in.App.Writer, rows)
		}),
	}
}

func withScope(own ...cli.Flag) []cli.Flag {
	return withProject(append(own,
		toggle("", "remote", "work on the registry, not on this machine"),
		toggle("", "tree-tags", "count the images of the tree-hash step, from before imgkey, as imgkey's own"),
		list("", "claim", "count the images of `OWNER`, this project's earlier name as ls shows it, as its own"),
	)...)
}

func (in invocation) scope() resolve.Scope {
	return resolve.Scope{Remote: in.Bool("remote"), TreeTags: in.Bool("tree-tags"), Claim: in.StringSlice("claim"), Images: in.Args().Slice()}
}

func whetherNeeded(item resolve.Item) string {
	switch {
	case item.Owner != "":
		return "belongs to " + item.Owner
	case item.Needed:
		return "yes"
	case cache.ParseTag(cache.ParseRef(item.Ref).Tag).Kind == cache.OldTag:
		return "no, replaced" // It has the same name and key as the image that took its place.
	}
	return "no"
}

// shortKey falls back on the end of the reference, for what has no key.
func shortKey(item resolve.Item) string {
	key := cmp.Or(item.Key.Hex(), item.Ref[strings.LastIndexAny(item.Ref, "/:-")+1:])
	return key[:min(12, len(key))]
}

func since(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return ui.Age(t)
}
