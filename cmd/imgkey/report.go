package main

import (
	"encoding/json"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// reportResolved reports the results of a resolve on standard output, to GitHub Actions and in the log.
// These have different readers, so a failure of one does not hold back the others.
func reportResolved(c *cli.Context, resolver *resolve.Resolver, results []resolve.Result) error {
	summaries := summarize(c, resolver, results)
	var printErr error
	if c.Bool("json") {
		printErr = printJSON(c.App.Writer, summaries)
	} else {
		printErr = printRefs(c, results)
	}
	actionsErr := reportResultsToActions(summaries)
	refreshErr := reportRefreshes(c, resolver, results)
	return errors.Join(printErr, actionsErr, refreshErr)
}

// reportResultsToActions sets the output `images`, which maps names to references. A single image has further outputs.
func reportResultsToActions(results []summarized) error {
	refs := map[string]string{}
	rows := [][]string{{"image", "status", "reference", "build"}}
	for _, result := range results {
		refs[result.Name] = result.Ref
		rows = append(rows, []string{result.Name, string(result.Status), result.Ref, result.story()})
	}
	images, err := json.Marshal(refs)
	if err != nil {
		return err
	}

	outputs := map[string]string{"images": string(images)}
	if len(results) == 1 {
		only := results[0]
		outputs["docker-image"] = only.Ref
		outputs["key"] = string(only.Key)
		outputs["digest"] = only.Digest
		outputs["status"] = string(only.Status)
	}
	return reportToActions(outputs, rows)
}

// reportToActions sets a step's outputs and adds a table to its summary. It writes either even if the other fails.
func reportToActions(outputs map[string]string, rows [][]string) error {
	outputsErr := actions.SetOutputs(outputs)
	summaryErr := actions.AddTable(rows)
	return errors.Join(outputsErr, summaryErr)
}

// reportRefreshes says what each refresh has changed, in the log and in the step's summary.
func reportRefreshes(c *cli.Context, resolver *resolve.Resolver, results []resolve.Result) error {
	if c.Bool("quiet") && !actions.HasSummary() {
		return nil // A comparison may download layers, and nobody would read it.
	}
	var errs []error
	for _, result := range results {
		if result.Replaced == "" {
			continue
		}
		if err := reportRefresh(c, resolver, result); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func reportRefresh(c *cli.Context, resolver *resolve.Resolver, result resolve.Result) error {
	log := logOf(c)
	ref := cache.ParseRef(result.Ref)
	before := ref.With(result.Replaced).String()
	after := ref.With(result.Digest).String()
	difference, err := resolver.Compare(c.Context, before, after)
	if err != nil {
		// The refresh itself has succeeded.
		log.Warnf("%s: cannot tell what the refresh changed: %v", result.Name, err)
		return nil
	}

	rows := differenceRows(difference)
	if len(rows) == 0 {
		rows = [][]string{{"nothing", "but the times of files"}}
	}
	log.Infof("%s: the refresh changed:", result.Name)
	for _, row := range rows {
		log.Infof("  %-8s %s", row[0], ui.Escape(row[1]))
	}
	heading := []string{result.Name, "the refresh changed"}
	return actions.AddTable(append([][]string{heading}, rows...))
}
