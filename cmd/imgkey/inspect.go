package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// These keep a report to one screen, of helpWidth columns.
const (
	barWidth     = 10
	commandWidth = 56
	shownSteps   = 12
	shownPaths   = 5
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:      "inspect",
		Usage:     "show why an image is large and why its build is slow",
		ArgsUsage: "[IMAGE]",
		Description: "IMAGE may also be a reference, or IMAGE@REVISION. A published image needs no engine." +
			example("imgkey inspect ci"),
		Flags:  withProjectFlags(),
		Action: withResolver(runInspect),
	}
}

func runInspect(ctx context.Context, in invocation) error {
	if in.Args().Len() > 1 {
		return fault.Invalid("inspect takes one image, as in `imgkey inspect ci`")
	}
	report, err := in.resolver.Inspect(ctx, in.Args().First())
	if err != nil {
		return err
	}
	if in.Bool("json") {
		return printJSON(in.App.Writer, []resolve.Inspection{report})
	}
	return printLines(in.App.Writer, slices.Concat(
		originLines(report),
		section("Steps, with their time and compressed size:", stepLines(report.Steps)),
		section("Largest folders:", pathLines(report.Folders)),
		section("Largest packages:", packageLines(report.Packages)),
		section("Wasted:", wasteLines(report)),
		section(fmt.Sprintf("Read by no recorded job (of %d):", report.Jobs), pathLines(report.Unread)),
		section("Advice:", adviceLines(report.Advice)),
	))
}

func section(heading string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"", heading}, lines...)
}

func originLines(report resolve.Inspection) []string {
	lines := []string{
		report.Ref,
		fmt.Sprintf("%s to download, and %s unpacked.", ui.Size(report.Size), ui.Size(report.Unpacked)),
	}
	if report.Built.IsZero() {
		return lines
	}
	built := "Built " + ui.Age(report.Built) + " ago"
	if report.Seconds > 0 {
		built += " in " + ui.Seconds(report.Seconds)
	}
	if report.By != "" {
		built += " by " + report.By
	}
	if report.Commit != "" {
		built += fmt.Sprintf(", from commit %.7s", report.Commit)
	}
	if report.Branch != "" {
		built += " on " + report.Branch
	}
	lines = append(lines, built+".")
	if report.Built.Sub(report.OldestStep) > time.Second {
		lines = append(lines, "Its oldest step ran "+ui.Age(report.OldestStep)+" ago.")
	}
	return lines
}

func stepLines(steps []resolve.InspectedStep) []string {
	var longest, largest float64
	steps = foldSmallSteps(steps)
	for _, step := range steps {
		longest = max(longest, step.Seconds)
		largest = max(largest, float64(step.Size))
	}
	var lines []string
	for _, step := range steps {
		var took, size string
		switch {
		case step.Reused:
			took = "reused"
			step.Seconds = 0
		case step.Seconds > 0:
			took = ui.Seconds(step.Seconds)
		}
		if step.Size > 0 {
			size = ui.Size(step.Size)
		}
		lines = append(lines, fmt.Sprintf("  %7s %s %7s %s  %s",
			took, bar(step.Seconds, longest), size, bar(float64(step.Size), largest), shorten(step.Command)))
	}
	return lines
}

// foldSmallSteps keeps, in their order, the steps with the largest share of the time or of the size.
// It adds up the others in one more.
func foldSmallSteps(steps []resolve.InspectedStep) []resolve.InspectedStep {
	if len(steps) <= shownSteps {
		return steps
	}
	seconds, size := 1.0, 1.0
	for _, step := range steps {
		seconds += step.Seconds
		size += float64(step.Size)
	}
	kept := slices.Clone(steps)
	var rest resolve.InspectedStep
	share := func(step resolve.InspectedStep) float64 { return max(step.Seconds/seconds, float64(step.Size)/size) }
	for len(kept) >= shownSteps {
		smallest := 0
		for i, step := range kept {
			if share(step) < share(kept[smallest]) {
				smallest = i
			}
		}
		rest.Seconds += kept[smallest].Seconds
		rest.Size += kept[smallest].Size
		kept = slices.Delete(kept, smallest, smallest+1)
	}
	rest.Command = fmt.Sprintf("and %d smaller steps, which --json lists", len(steps)-len(kept))
	return append(kept, rest)
}

func bar(value, most float64) string {
	filled := 0
	if most > 0 {
		filled = int(math.Round(barWidth * value / most))
	}
	return strings.Repeat("█", filled) + strings.Repeat(" ", barWidth-filled)
}

func shorten(command string) string {
	if letters := []rune(command); len(letters) > commandWidth {
		return string(letters[:commandWidth-1]) + "…"
	}
	return command
}

func sizeLine(size int64, what string) string {
	return fmt.Sprintf("  %7s  %s", ui.Size(size), what)
}

func pathLines(paths []resolve.InspectedPath) []string {
	var lines []string
	var rest int64
	for i, p := range paths {
		switch {
		case i >= shownPaths:
			rest += p.Size
		case p.Rest:
			lines = append(lines, sizeLine(p.Size, "the rest of "+p.Path))
		default:
			lines = append(lines, sizeLine(p.Size, p.Path))
		}
	}
	if rest > 0 {
		lines = append(lines, sizeLine(rest, fmt.Sprintf("in %d more, which --json lists", len(paths)-shownPaths)))
	}
	return lines
}

func packageLines(packages []resolve.InspectedPackage) []string {
	if packages == nil {
		return []string{"  A delta's file list does not have them. With `lazy: true` they are shown."}
	}
	var lines []string
	for _, p := range packages[:min(len(packages), shownPaths)] {
		lines = append(lines, sizeLine(p.Size, p.Manager+" "+p.Name+" "+p.Version))
	}
	return lines
}

func wasteLines(report resolve.Inspection) []string {
	var lines []string
	if report.Deleted > 0 {
		lines = append(lines, sizeLine(report.Deleted, "files that later layers delete or replace"))
	}
	var cached int64
	for _, folder := range report.Caches {
		cached += folder.Size
	}
	if cached > 0 {
		lines = append(lines, sizeLine(cached, "package caches, most in "+report.Caches[0].Path))
	}
	return lines
}

func adviceLines(advice []string) []string {
	var lines []string
	for _, text := range advice {
		lines = append(lines, strings.Split(strings.TrimSuffix(wrap("  - ", text), "\n"), "\n")...)
	}
	return lines
}
