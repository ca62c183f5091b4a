package main

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

func planCommand() *cli.Command {
	return &cli.Command{
		Name:      "plan",
		Usage:     "look up all images at once, and give the misses as CI matrices",
		ArgsUsage: "[IMAGE...]",
		Description: "It builds nothing. Under GitHub Actions it sets the output `any`, " +
			"and for each depth N of parents `matrix-N` and `any-N`." +
			example("imgkey plan --since origin/main"),
		Flags: withBuilderFlags(
			stringFlag(ownGroup, "since", "ask no registry: show which images have changed since `REV`"),
			maxAgeFlag(),
			boolFlag(ownGroup, "by-platform", "give a miss once for each platform that is missing"),
			boolFlag(ownGroup, "graph", "print the images as a tree of parents and children"),
			boolFlag(ownGroup, "matrix", "print the outputs as NAME=VALUE lines"),
		),
		Action: withResolver(runPlan),
	}
}

func runPlan(ctx context.Context, in invocation) error {
	planned, err := makePlan(ctx, in)
	if planned == nil {
		return err
	}
	// An image that is broken does not hide the plan for the others.
	reportErr := reportPlan(in.Context, planned)
	return errors.Join(err, reportErr)
}

func makePlan(ctx context.Context, in invocation) ([]resolve.Planned, error) {
	maxAge, err := resolve.ParseAge("--max-age", in.String("max-age"))
	if err != nil {
		return nil, err
	}
	if in.IsSet("since") {
		if maxAge != 0 || in.Bool("by-platform") {
			return nil, fault.Invalid("--since asks no registry, so it goes with neither --max-age nor --by-platform")
		}
		return in.resolver.PlanSince(ctx, in.String("since"), in.Args().Slice()...)
	}
	return in.resolver.PlanWith(ctx, resolve.PlanRequest{
		Images:     in.Args().Slice(),
		ByPlatform: in.Bool("by-platform"),
		MaxAge:     maxAge,
	})
}

// reportPlan gives a plan to GitHub Actions, and prints it in the form that the flags choose.
func reportPlan(c *cli.Context, planned []resolve.Planned) error {
	var rows [][]string
	var parents graph
	if c.IsSet("since") {
		rows = changeRows(planned)
		parents = newGraph(planned, changeStatus)
	} else {
		rows = lookUpRows(planned)
		parents = newGraph(planned, lookUpStatus)
	}
	forMatrix := planned
	if c.String("registry") != "" {
		forMatrix = withoutRefs(planned)
	}
	outputs, err := matrixOutputs(forMatrix)
	if err != nil {
		return err
	}

	if err := reportToActions(outputs, rows); err != nil {
		return err
	}
	if parents.hasEdges() {
		if err := actions.AddMermaid(parents.mermaid()); err != nil {
			return err
		}
	}

	switch {
	case c.Bool("json"):
		return printJSON(c.App.Writer, planned)
	case c.Bool("matrix"):
		return printLines(c.App.Writer, outputLines(outputs))
	case c.Bool("graph"):
		return printTable(c.App.Writer, parents.tree())
	default:
		return printTable(c.App.Writer, rows)
	}
}

func lookUpStatus(image resolve.Planned) string {
	return string(image.Status)
}

func lookUpRows(planned []resolve.Planned) [][]string {
	rows := [][]string{{"IMAGE", "STATUS", "REFERENCE", "WHY"}}
	for _, image := range planned {
		why := image.Reason
		if image.Platform != "" {
			why = image.Platform + ": " + why
		}
		rows = append(rows, []string{image.Name, lookUpStatus(image), image.Ref, why})
	}
	return rows
}

// changeStatus is the status with --since, where nothing is looked up.
func changeStatus(image resolve.Planned) string {
	switch image.Status {
	case resolve.Hit:
		return "unchanged"
	case resolve.Miss:
		return "changed"
	default:
		return ""
	}
}

func changeRows(planned []resolve.Planned) [][]string {
	rows := [][]string{{"IMAGE", "STATUS", "CHANGES"}}
	for _, image := range planned {
		rows = append(rows, []string{image.Name, changeStatus(image), ui.Abridge(image.Changes, ", ")})
	}
	return rows
}

// outputLines returns step outputs as sorted NAME=VALUE lines.
func outputLines(outputs map[string]string) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		lines = append(lines, name+"="+outputs[name])
	}
	return lines
}
