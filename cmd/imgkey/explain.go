package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:        "explain",
		Usage:       "show what is in a key, or how it differs from another",
		ArgsUsage:   "[IMAGE]",
		Description: "A value that starts with # is the start of a digest." + example("imgkey explain ci --against origin/main"),
		Flags: withBuilder(
			toggle("", "raw", "print exactly the bytes whose SHA-256 is the key"),
			text("", "against", "show what differs from a git revision, or from an image: `REV|REF`"),
		),
		Action: opened(explain),
	}
}

// explained is the JSON of explain.
type explained struct {
	resolve.Explanation
	Inputs  hashing.Summary `json:"inputs"`
	Changes []string        `json:"changes,omitzero"`
}

func explain(ctx context.Context, in invocation) error {
	name, err := in.image(in.Args().Slice())
	if err != nil {
		return err
	}
	explanation, err := in.resolver.Explain(ctx, name)
	if err != nil {
		return err
	}
	if in.Bool("raw") {
		if in.IsSet("against") || in.Bool("json") {
			return fault.Invalid("--raw prints the key's own bytes, so it goes with neither --against nor --json")
		}
		return explanation.Inputs.WriteText(in.App.Writer)
	}
	e := explained{Explanation: explanation, Inputs: explanation.Inputs.SummaryLike(nil)}
	if in.IsSet("against") {
		changes, err := in.resolver.Diff(ctx, name, in.String("against"))
		if err != nil {
			return err
		}
		e.Changes = append([]string{}, changes...)
	}
	if in.Bool("json") {
		return printJSON(in.App.Writer, []explained{e})
	}
	for _, warning := range e.Warnings {
		logOf(in.Context).Warnf("%s", warning)
	}
	if e.Changes == nil {
		return printTable(in.App.Writer, e.rows())
	} else if len(e.Changes) == 0 {
		logOf(in.Context).Infof("nothing differs")
	}
	return printLines(in.App.Writer, e.Changes)
}

func (e explained) rows() [][]string {
	rows := [][]string{{"image", e.Name}, {"key", string(e.Key)}, {"reference", e.Ref}}
	for _, path := range e.Outside {
		rows = append(rows, []string{"reads", path})
	}
	for _, name := range e.Unkeyed {
		rows = append(rows, []string{"unkeyed", name})
	}
	isFile := func(name string) bool {
		return strings.HasPrefix(name, string(hashing.File)+" ") || strings.HasPrefix(name, string(hashing.Input)+" ")
	}
	for _, files := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(e.Inputs)) {
			if label, subject, _ := strings.Cut(name, " "); isFile(name) == files {
				rows = append(rows, []string{label, strings.TrimSpace(strings.Join(slices.Compact([]string{subject, e.Inputs[name]}), "  "))})
			}
		}
	}
	return rows
}
