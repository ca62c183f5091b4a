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
		Name:      "explain",
		Usage:     "show what is in a key, or how it differs from another",
		ArgsUsage: "[IMAGE]",
		Description: "A value that starts with # is the start of a digest." +
			example("imgkey explain ci --against origin/main"),
		Flags: withBuilderFlags(
			boolFlag(ownGroup, "raw", "print exactly the bytes whose SHA-256 is the key"),
			stringFlag(ownGroup, "against", "show what differs from a git revision, or from an image: `REV|REF`"),
		),
		Action: withResolver(runExplain),
	}
}

// explainReport is what explain prints.
type explainReport struct {
	resolve.Explanation
	Inputs hashing.Summary `json:"inputs"`
	// Changes is nil without --against, and empty if nothing differs.
	Changes []string `json:"changes,omitzero"`
}

func runExplain(ctx context.Context, in invocation) error {
	name, err := in.oneImage(in.Args().Slice())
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

	report := explainReport{
		Explanation: explanation,
		Inputs:      explanation.Inputs.SummaryLike(nil),
	}
	if in.IsSet("against") {
		changes, err := in.resolver.Diff(ctx, name, in.String("against"))
		if err != nil {
			return err
		}
		report.Changes = nonNil(changes)
	}
	return report.print(in.Context)
}

func (r explainReport) print(c *cli.Context) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, []explainReport{r})
	}
	for _, warning := range r.Warnings {
		logOf(c).Warnf("%s", warning)
	}
	if r.Changes == nil {
		return printTable(c.App.Writer, r.rows())
	}
	if len(r.Changes) == 0 {
		logOf(c).Infof("nothing differs")
	}
	return printLines(c.App.Writer, r.Changes)
}

func (r explainReport) rows() [][]string {
	rows := [][]string{
		{"image", r.Name},
		{"key", string(r.Key)},
		{"reference", r.Ref},
	}
	for _, path := range r.Outside {
		rows = append(rows, []string{"reads", path})
	}
	for _, name := range r.Unkeyed {
		rows = append(rows, []string{"unkeyed", name})
	}

	// The files come last, since there may be many.
	var fileRows [][]string
	for _, name := range slices.Sorted(maps.Keys(r.Inputs)) {
		label, subject, _ := strings.Cut(name, " ")
		row := []string{label, describeInput(subject, r.Inputs[name])}
		if label == string(hashing.File) || label == string(hashing.Input) {
			fileRows = append(fileRows, row)
		} else {
			rows = append(rows, row)
		}
	}
	return append(rows, fileRows...)
}

// describeInput returns what an input is about, and its value unless that says the same.
func describeInput(subject, value string) string {
	if value == subject {
		return strings.TrimSpace(subject)
	}
	return strings.TrimSpace(subject + "  " + value)
}
