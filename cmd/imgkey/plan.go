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
		Description: "It builds nothing. Under GitHub Actions it sets the output `any`, and for each depth N of parents\n" +
			"`matrix-N` and `any-N`." + example("imgkey plan --since origin/main"),
		Flags: withBuilder(
			text("", "since", "ask no registry: show which images have changed since `REV`"),
			maxAgeFlag(),
			toggle("", "by-platform", "give a miss once for each platform that is missing"),
			toggle("", "graph", "print the images as a tree of parents and children"),
			toggle("", "matrix", "print the outputs as NAME=VALUE lines"),
		),
		Action: opened(plan),
	}
}

func lookUp(ctx context.Context, in invocation) ([]resolve.Planned, error) {
	maxAge, err := resolve.ParseAge("--max-age", in.String("max-age"))
	switch {
	case err != nil:
		return nil, err
	case !in.IsSet("since"):
		return in.resolver.PlanWith(ctx, resolve.PlanRequest{Images: in.Args().Slice(), ByPlatform: in.Bool("by-platform"), MaxAge: maxAge})
	case maxAge != 0 || in.Bool("by-platform"):
		return nil, fault.Invalid("--since asks no registry, so it goes with neither --max-age nor --by-platform")
	}
	return in.resolver.PlanSince(ctx, in.String("since"), in.Args().Slice()...)
}

func plan(ctx context.Context, in invocation) error {
	planned, broken := lookUp(ctx, in)
	if planned == nil {
		return broken
	}
	status := func(image resolve.Planned) string { return string(image.Status) }
	rows := [][]string{{"IMAGE", "STATUS", "REFERENCE", "WHY"}}
	if in.IsSet("since") {
		words := map[resolve.Status]string{resolve.Hit: "unchanged", resolve.Miss: "changed"}
		status, rows = func(image resolve.Planned) string { return words[image.Status] }, [][]string{{"IMAGE", "STATUS", "CHANGES"}}
	}
	for _, image := range planned {
		row := []string{image.Name, status(image), image.Ref, image.Reason}
		if in.IsSet("since") {
			row = append(row[:2], ui.Abridge(image.Changes, ", "))
		} else if image.Platform != "" {
			row[3] = image.Platform + ": " + row[3]
		}
		rows = append(rows, row)
	}
	graph := newGraph(planned, status)
	outputs, err := matrices(planned)
	if err = errors.Join(err, actions.SetOutputs(outputs), actions.AddTable(rows)); err == nil && graph.hasEdges() {
		err = actions.AddMermaid(graph.mermaid())
	}
	switch {
	case err != nil:
	case in.Bool("json"):
		err = printJSON(in.App.Writer, planned)
	case in.Bool("matrix"):
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			lines = append(lines, name+"="+outputs[name])
		}
		err = printLines(in.App.Writer, lines)
	case in.Bool("graph"):
		err = printTable(in.App.Writer, graph.tree())
	default:
		err = printTable(in.App.Writer, rows)
	}
	return errors.Join(broken, err)
}
