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
		Description: "Each rule overrides that of the `prune` section of imgkey.yaml. " +
			"What this checkout needs always stays." +
			example("imgkey prune --remote --keep-refs main --older-than 14d --yes"),
		Flags: withScopeFlags(
			boolFlag(ownGroup, "yes", "delete, and not only show"),
			listFlag(ownGroup, "keep-refs", "keep what the branches, tags or other refs that match `PATTERN` need"),
			stringFlag(ownGroup, "keep-commits", "keep what the last `N` commits of each of those, or of HEAD, need"),
			listFlag(ownGroup, "keep-tags", "keep the images with a tag or NAME:TAG that matches `PATTERN`"),
			stringFlag(ownGroup, "keep-last", "keep the last `N` of each image"),
			stringFlag(ownGroup, "keep-replaced",
				"keep what a refresh replaced for `AGE`, or with 0 not at all (default: 7d)"),
			stringFlag(ownGroup, "older-than",
				"of the rest, delete what was published, or here last used, over `AGE` ago"),
			stringFlag(ownGroup, "max-size", "of the rest, delete the least recently used until all fits in `SIZE`"),
			stringFlag(ownGroup, "build-cache", "also trim the engine's BuildKit cache to `SIZE`"),
		),
		Action: withResolver(runPrune),
	}
}

func runPrune(ctx context.Context, in invocation) error {
	if in.IsSet("build-cache") && in.Bool("remote") {
		return fault.Invalid("--build-cache trims this machine's engine, so it does not go with --remote")
	}
	plan, err := in.resolver.PlanPrune(ctx, in.scope(), pruneRules(in))
	if err != nil {
		return err
	}
	planned := plan.Items // Apply replaces them with what it did.
	if err := printAndApply(ctx, in, plan); err != nil {
		return err
	}

	log := logOf(in.Context)
	if in.Bool("yes") {
		logDeleted(log, planned, plan.Items)
	} else {
		count, bytes := countDeletions(planned)
		log.Infof("%d would go, freeing %s; nothing is deleted without --yes", count, ui.Size(bytes))
	}
	if plan.MaxSize > 0 && plan.Remaining > plan.MaxSize {
		log.Warnf("what must stay takes %s, which is over max-size", ui.Size(plan.Remaining))
	}
	if in.Bool("remote") {
		return nil
	}
	return pruneBuildCache(ctx, in)
}

func pruneRules(in invocation) resolve.Rules {
	return resolve.Rules{
		KeepRefs:     in.commaList("keep-refs"),
		KeepCommits:  in.String("keep-commits"),
		KeepTags:     in.commaList("keep-tags"),
		KeepLast:     in.String("keep-last"),
		KeepReplaced: in.String("keep-replaced"),
		OlderThan:    in.String("older-than"),
		MaxSize:      in.String("max-size"),
		BuildCache:   in.String("build-cache"),
	}
}

// printAndApply prints a plan, and with --yes carries it out. A person sees the table before anything is deleted.
// JSON comes afterwards, even after a failure, and says what was done.
func printAndApply(ctx context.Context, in invocation, plan *resolve.PrunePlan) error {
	apply := func() error {
		if !in.Bool("yes") {
			return nil
		}
		return plan.Apply(ctx)
	}
	if in.Bool("json") {
		applyErr := apply()
		printErr := printJSON(in.App.Writer, plan.Items)
		return errors.Join(applyErr, printErr)
	}
	if err := printTable(in.App.Writer, pruneRows(plan.Items)); err != nil {
		return err
	}
	return apply()
}

func pruneRows(items []resolve.Item) [][]string {
	rows := [][]string{{"PLAN", "NAME", "KEY", "WHERE", "SIZE", "FREES", "REASON"}}
	for _, item := range items {
		verb := "keep"
		frees := "-"
		if item.Delete {
			verb = "delete"
			frees = ui.Size(item.Frees)
		}
		rows = append(rows, []string{
			verb,
			item.Name,
			shortKey(item),
			item.Place,
			ui.Size(item.Size),
			frees,
			item.Reason,
		})
	}
	return rows
}

// logDeleted says what a prune has deleted, and names the items that it spared against its plan.
func logDeleted(log *ui.Log, planned, done []resolve.Item) {
	plannedCount, _ := countDeletions(planned)
	count, bytes := countDeletions(done)
	if count >= plannedCount {
		log.Infof("deleted %d, freeing %s", count, ui.Size(bytes))
		return
	}
	log.Infof("deleted %d, freeing %s; %d stay after all", count, ui.Size(bytes), plannedCount-count)
	for i, item := range done {
		if planned[i].Delete && !item.Delete {
			log.Infof("%s stays: %s", item.Ref, item.Reason)
		}
	}
}

// countDeletions returns how many items are marked for deletion, and the bytes that they free.
func countDeletions(items []resolve.Item) (count int, bytes int64) {
	for _, item := range items {
		if item.Delete {
			count++
			bytes += item.Frees
		}
	}
	return count, bytes
}

// pruneBuildCache trims BuildKit's own cache if the flags ask for that, and says how large it is.
func pruneBuildCache(ctx context.Context, in invocation) error {
	var limit string
	if in.Bool("yes") {
		limit = in.String("build-cache")
	}
	var hint string
	if limit == "" {
		hint = "; --build-cache SIZE with --yes trims it"
	}
	size, err := in.resolver.BuildCache(ctx, limit)
	if size > 0 {
		logOf(in.Context).Infof("BuildKit's own cache holds %s%s", ui.Size(size), hint)
	}
	return err
}
