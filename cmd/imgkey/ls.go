package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// shortKeyLength is as many digits as docker shows of an image's ID.
const shortKeyLength = 12

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:        "ls",
		Usage:       "list the images on this machine, or in the registry",
		ArgsUsage:   "[IMAGE...]",
		Description: "FREES is what deleting that image alone would free." + example("imgkey ls --remote"),
		Flags:       withScopeFlags(),
		Action:      withResolver(runLs),
	}
}

func runLs(ctx context.Context, in invocation) error {
	items, err := in.resolver.List(ctx, in.scope())
	if err != nil {
		return err
	}
	if in.Bool("json") {
		return printJSON(in.App.Writer, items)
	}
	if in.Bool("remote") {
		return printTable(in.App.Writer, remoteRows(items))
	}
	rows := [][]string{{"NAME", "KEY", "SIZE", "FREES", "AGE", "LAST USE", "WHERE", "NEEDED"}}
	for _, item := range items {
		rows = append(rows, []string{
			item.Name,
			shortKey(item),
			ui.Size(item.Size),
			ui.Size(item.Frees),
			ageOrDash(item.Created),
			ageOrDash(item.LastUsed),
			whereColumn(item),
			neededColumn(item),
		})
	}
	return printTable(in.App.Writer, rows)
}

// remoteRows has what tells two builds of one key apart.
func remoteRows(items []resolve.Item) [][]string {
	rows := [][]string{{"NAME", "KEY", "DIGEST", "COMMIT", "BRANCH", "SIZE", "CACHE", "FREES", "AGE", "NEEDED"}}
	for _, item := range items {
		buildCache := "-"
		if item.BuildCache > 0 {
			buildCache = ui.Size(item.BuildCache)
		}
		rows = append(rows, []string{
			item.Name,
			shortKey(item),
			fmt.Sprintf("%.12s", strings.TrimPrefix(item.Digest, "sha256:")),
			fmt.Sprintf("%.7s", cmp.Or(item.Commit, "-")),
			cmp.Or(item.Branch, "-"),
			ui.Size(item.Size),
			buildCache,
			ui.Size(item.Frees),
			ageOrDash(item.Created),
			neededColumn(item),
		})
	}
	return rows
}

func whereColumn(item resolve.Item) string {
	if item.Mounted {
		return item.Place + " (mounted)"
	}
	return item.Place
}

func neededColumn(item resolve.Item) string {
	tag := cache.ParseTag(cache.ParseRef(item.Ref).Tag)
	switch {
	case item.Owner != "":
		return "belongs to " + item.Owner
	case item.Needed:
		return "yes"
	case tag.Kind == cache.OldTag:
		return "no, replaced" // Nothing else tells it from the image that took its place.
	default:
		return "no"
	}
}

// shortKey returns the start of an item's key or, if it has none, of the ID at the end of its reference.
func shortKey(item resolve.Item) string {
	key := item.Key.Hex()
	if key == "" {
		key = item.Ref[strings.LastIndexAny(item.Ref, "/:-")+1:]
	}
	return key[:min(shortKeyLength, len(key))]
}

func ageOrDash(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return ui.Age(t)
}
