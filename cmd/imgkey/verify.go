package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:        "verify",
		Usage:       "check that the stored images are whole",
		ArgsUsage:   "[IMAGE...]",
		Description: "It exits 1 if one is broken and stays, or if a rebuild differs." + example("imgkey verify --remote --repair"),
		Flags: append(withScope(
			toggle("", "repair", "drop what is broken, so that the next resolve builds it"),
			toggle("", "rebuild", "build one image again with no cache, publish nothing, and list what differs"),
		), builderFlags()...),
		Action: opened(verify),
	}
}

func verify(ctx context.Context, in invocation) error {
	if in.Bool("rebuild") {
		return rebuild(ctx, in)
	}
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
		err = fmt.Errorf("%d of %d stay broken: they are not imgkey's to drop, have a sound tag too, or need a new build", broken, len(findings))
	default:
		err = fmt.Errorf("%d of %d are broken: --repair drops them", broken, len(findings))
	}
	if in.Bool("json") {
		return errors.Join(err, printJSON(in.App.Writer, findings))
	}
	return errors.Join(err, printLines(in.App.Writer, lines))
}

func rebuild(ctx context.Context, in invocation) error {
	if in.Bool("repair") {
		return fault.Invalid("--rebuild changes nothing, so it does not go with --repair: replace an image with `imgkey resolve --force`")
	}
	name, err := in.image(in.Args().Slice())
	if err != nil {
		return err
	}
	differences, err := in.resolver.Rebuild(ctx, name)
	if err != nil {
		return err
	}
	if len(differences) > 0 {
		err = fmt.Errorf("the rebuild differs in %d files and settings: pin what the build downloads, or replace the image with `imgkey resolve --force`", len(differences))
	} else {
		logOf(in.Context).Infof("the rebuild has the same files and config")
	}
	if in.Bool("json") {
		return errors.Join(err, printJSON(in.App.Writer, differences))
	}
	return errors.Join(err, printLines(in.App.Writer, differences))
}
