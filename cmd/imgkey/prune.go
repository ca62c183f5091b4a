package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

func pruneCommand() *cli.Command {
	return &cli.Command{
		Name:      "prune",
		Usage:     "show what can be deleted, and with --yes delete it",
		ArgsUsage: "[IMAGE...]",
		Description: "Each rule overrides that of the `prune` section of imgkey.yaml. What this checkout needs always stays." +
			example("imgkey prune --remote --keep-refs main --older-than 14d --yes"),
		Flags: withScope(
			toggle("", "yes", "delete, and not only show"),
			list("", "keep-refs", "keep what the branches, tags or other refs that match `PATTERN` need"),
			text("", "keep-commits", "keep what the last `N` commits of each of those, or of HEAD, need"),
			list("", "keep-tags", "keep the images with a tag or NAME:TAG that matches `PATTERN`"),
			text("", "keep-last", "keep the last `N` of each image"),
			text("", "keep-replaced", "keep what a refresh replaced for `AGE`, or with 0 not at all (default: 7d)"),
			text("", "older-than", "of the rest, delete what was published, or here last used, over `AGE` ago"),
			text("", "max-size", "of the rest, delete the least recently used until all fits in `SIZE`"),
			text("", "build-cache", "also trim the engine's BuildKit cache to `SIZE`"),
		),
		Action: opened(prune),
	}
}

func prune(ctx context.Context, in invocation) error {
	if in.IsSet("build-cache") && in.Bool("remote") {
		return fault.Invalid("--build-cache trims this machine's engine, so it does not go with --remote")
	}
	plan, err := in.resolver.PlanPrune(ctx, in.scope(), resolve.Rules{
		KeepRefs: in.commaList("keep-refs"), KeepTags: in.commaList("keep-tags"), KeepCommits: in.String("keep-commits"),
		KeepReplaced: in.String("keep-replaced"),
		KeepLast:     in.String("keep-last"), OlderThan: in.String("older-than"), MaxSize: in.String("max-size"), BuildCache: in.String("build-cache"),
	})
	if err != nil {
		return err
	}
	if !in.Bool("json") {
		if err := printTable(in.App.Writer, planRows(plan.Items)); err != nil {
			return err
		}
	}
	before := plan.Items
	planned, _ := tally(before)
	if in.Bool("yes") {
		err = plan.Apply(ctx)
	}
	if in.Bool("json") {
		err = errors.Join(err, printJSON(in.App.Writer, plan.Items))
	}
	if err != nil {
		return err
	}
	log := logOf(in.Context)
	switch count, bytes := tally(plan.Items); {
	case !in.Bool("yes"):
		log.Infof("%d would go, freeing %s; nothing is deleted without --yes", count, ui.Size(bytes))
	case count < planned:
		log.Infof("deleted %d, freeing %s; %d stay after all", count, ui.Size(bytes), planned-count)
		for i, item := range plan.Items {
			if before[i].Delete && !item.Delete {
				log.Infof("%s stays: %s", item.Ref, item.Reason)
			}
		}
	default:
		log.Infof("deleted %d, freeing %s", count, ui.Size(bytes))
	}
	if plan.MaxSize > 0 && plan.Remaining > plan.MaxSize {
		log.Warnf("what must stay takes %s, which is over max-size", ui.Size(plan.Remaining))
	}
	if in.Bool("remote") {
		return nil
	}
	return reportBuildCache(ctx, in)
}

func planRows(items []resolve.Item) [][]string {
	rows := [][]string{{"PLAN", "NAME", "KEY", "WHERE", "SIZE", "FREES", "REASON"}}
	for _, item := range items {
		verb, frees := "keep", "-"
		if item.Delete {
			verb, frees = "delete", ui.Size(item.Frees)
		}
		rows = append(rows, []string{verb, item.Name, shortKey(item), item.Place, ui.Size(item.Size), frees, item.Reason})
	}
	return rows
}

func tally(items []resolve.Item) (count int, bytes int64) {
	for _, item := range items {
		if item.Delete {
			count, bytes = count+1, bytes+item.Frees
		}
	}
	return count, bytes
}

func reportBuildCache(ctx context.Context, in invocation) error {
	keep, hint := in.String("build-cache"), ""
	if keep == "" || !in.Bool("yes") {
		keep, hint = "", "; --build-cache SIZE with --yes trims it"
	}
	size, err := in.resolver.BuildCache(ctx, keep)
	if size > 0 {
		logOf(in.Context).Infof("BuildKit's own cache holds %s%s", ui.Size(size), hint)
	}
	return err
}
