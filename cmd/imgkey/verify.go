package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:        "verify",
		Usage:       "check that the stored images are whole",
		ArgsUsage:   "[IMAGE...]",
		Description: "It exits 1 if one is broken and stays." + example("imgkey verify --remote --repair"),
		Flags:       withScope(toggle("", "repair", "drop what is broken, so that the next resolve builds it")),
		Action:      opened(verify),
	}
}

func verify(ctx context.Context, in invocation) error {
	findings, err := in.resolver.Verify(ctx, in.scope(), in.Bool("repair"))
	if err != nil {
		return err
	}
	var lines []string
	broken := 0
	for _, finding := range findings {
		if finding.Repaired {
			lines = append(lines, "dropped "+finding.Ref+": "+finding.Problem)
		} else if finding.Problem != "" {
			broken, lines = broken+1, append(lines, "broken "+finding.Ref+": "+finding.Problem)
		}
	}
	switch {
	case broken == 0:
		logOf(in.Context).Infof("%d checked, %d dropped, none broken", len(findings), len(lines))
	case in.Bool("repair"):
		err = fmt.Errorf("%d of %d stay broken: they are not imgkey's to drop, or have a sound tag too", broken, len(findings))
	default:
		err = fmt.Errorf("%d of %d are broken: --repair drops them", broken, len(findings))
	}
	if in.Bool("json") {
		return errors.Join(err, printJSON(in.App.Writer, findings))
	}
	return errors.Join(err, printLines(in.App.Writer, lines))
}
