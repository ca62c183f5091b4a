package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// summarized is a result, with what is known of its build if anyone will read that.
type summarized struct {
	resolve.Result
	SavedSeconds float64 `json:"savedSeconds,omitempty"`

	summary resolve.Summary
}

// summarize makes no request unless there is a step summary, or --saved is given. What it cannot find out is left out.
func summarize(c *cli.Context, resolver *resolve.Resolver, results []resolve.Result) []summarized {
	all := make([]summarized, len(results))
	for i, result := range results {
		all[i].Result = result
		isAsked := c.Bool("saved") && result.Status == resolve.Hit
		if result.Status == resolve.Miss || !isAsked && !actions.HasSummary() {
			continue
		}
		summary, err := resolver.Summarize(c.Context, result)
		if err != nil {
			logOf(c).Infof("%s: cannot read how it was built: %v", result.Name, err)
			continue
		}
		all[i].summary = summary
		if isAsked {
			all[i].SavedSeconds = summary.Seconds
			logOf(c).Infof("%s: hit; %s", result.Name, describeSaving(summary))
		}
	}
	return all
}

// story is the result's cell in the step summary.
func (s summarized) story() string {
	summary := s.summary
	switch {
	case summary.Built.IsZero():
		return ""
	case s.Status == resolve.Hit:
		return describeSaving(summary)
	}

	var lines []string
	if summary.Reason != "" {
		lines = append(lines, "missed; "+summary.Reason)
	}
	took := "built in " + ui.Seconds(summary.Seconds)
	if summary.Steps > 0 {
		took += fmt.Sprintf(", with %d of %d steps reused", summary.Reused, summary.Steps)
	}
	lines = append(lines, took)
	if summary.Main != nil {
		lines = append(lines, describeAgainstMain(*summary.Main)...)
	}
	return strings.Join(lines, "\n")
}

func describeSaving(summary resolve.Summary) string {
	if summary.Seconds == 0 {
		return "the image does not record how long its build took"
	}
	return fmt.Sprintf("saved a build of %s, which ran %s ago", ui.Seconds(summary.Seconds), ui.Age(summary.Built))
}

func describeAgainstMain(against resolve.AgainstMain) []string {
	size := fmt.Sprintf("%s, which is %s against the main line", ui.Size(against.Size), signedSize(against.Growth))
	switch {
	case against.Packages == nil:
		return []string{size, "`imgkey diff` lists the packages that differ"}
	case len(against.Packages) == 0:
		return []string{size, "no package differs"}
	}
	var changes []string
	for _, change := range against.Packages {
		changes = append(changes, change.String())
	}
	return []string{size, ui.Abridge(changes, "\n")}
}
