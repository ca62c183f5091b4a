package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/actions"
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
			text("", "since", "ask no registry: count as a miss each image that has changed since `REV`"),
			toggle("", "matrix", "print the outputs as NAME=VALUE lines"),
		),
		Action: opened(plan),
	}
}

func plan(ctx context.Context, in invocation) (err error) {
	var planned []resolve.Planned
	if in.IsSet("since") {
		planned, err = in.resolver.PlanSince(ctx, in.String("since"), in.Args().Slice()...)
	} else {
		planned, err = in.resolver.Plan(ctx, in.Args().Slice()...)
	}
	if err != nil {
		return err
	}
	rows := [][]string{{"IMAGE", "STATUS", "REFERENCE"}}
	for _, image := range planned {
		rows = append(rows, []string{image.Name, string(image.Status), image.Ref})
		if in.IsSet("since") {
			rows[0][2], rows[len(rows)-1][2] = "CHANGES", strings.Join(image.Changes, ", ")
		}
	}
	outputs, err := matrices(planned)
	if err := errors.Join(err, actions.SetOutputs(outputs), actions.AddTable(rows)); err != nil {
		return err
	}
	switch {
	case in.Bool("json"):
		return printJSON(in.App.Writer, planned)
	case in.Bool("matrix"):
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			lines = append(lines, name+"="+outputs[name])
		}
		return printLines(in.App.Writer, lines)
	}
	return printTable(in.App.Writer, rows)
}

// cell is one job of a GitHub matrix.
type cell struct {
	Image  string         `json:"image"`
	Key    hashing.Key    `json:"key"`
	Ref    string         `json:"ref"`
	Values resolve.Values `json:"values,omitempty"`
}

func matrices(planned []resolve.Planned) (map[string]string, error) {
	var byDepth [][]cell
	for _, image := range planned {
		for len(byDepth) <= image.Depth {
			byDepth = append(byDepth, []cell{})
		}
		if image.Status == resolve.Miss {
			byDepth[image.Depth] = append(byDepth[image.Depth], cell{image.Name, image.Key, image.Ref, image.Values})
		}
	}
	outputs := map[string]string{"any": strconv.FormatBool(len(slices.Concat(byDepth...)) > 0)}
	for depth, cells := range byDepth {
		matrix, err := json.Marshal(map[string][]cell{"include": cells})
		if err != nil {
			return nil, err
		}
		outputs["matrix-"+strconv.Itoa(depth)], outputs["any-"+strconv.Itoa(depth)] = string(matrix), strconv.FormatBool(len(cells) > 0)
	}
	return outputs, nil
}
