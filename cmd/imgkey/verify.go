package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func verifyCommand() *cli.Command {
	flags := withScopeFlags(
		boolFlag(ownGroup, "repair", "drop what is broken, so that the next resolve builds it"),
		boolFlag(ownGroup, "rebuild", "build one image again with no cache, publish nothing, and list what differs"),
	)
	return &cli.Command{
		Name:      "verify",
		Usage:     "check that the stored images are whole",
		ArgsUsage: "[IMAGE...]",
		Description: "It exits 1 if one is broken and stays, or if a rebuild differs." +
			example("imgkey verify --remote --repair"),
		Flags:  append(flags, builderFlags()...),
		Action: withResolver(runVerify),
	}
}

func runVerify(ctx context.Context, in invocation) error {
	if in.Bool("rebuild") {
		return verifyRebuild(ctx, in)
	}
	return verifyStored(ctx, in)
}

func verifyStored(ctx context.Context, in invocation) error {
	findings, err := in.resolver.Verify(ctx, in.scope(), in.Bool("repair"))
	if err != nil {
		return err
	}

	var failure error
	dropped, broken := countFindings(findings)
	switch {
	case broken == 0:
		logOf(in.Context).Infof("%d checked, %d dropped, none broken", len(findings), dropped)
	case in.Bool("repair"):
		failure = fmt.Errorf("%d of %d stay broken: "+
			"they are not imgkey's to drop, have a sound tag too, or need a new build", broken, len(findings))
	default:
		failure = fmt.Errorf("%d of %d are broken: --repair drops them", broken, len(findings))
	}
	err = printFindings(in.Context, findings)
	return errors.Join(failure, err)
}

func countFindings(findings []resolve.Finding) (dropped, broken int) {
	for _, finding := range findings {
		switch {
		case finding.Repaired:
			dropped++
		case finding.Problem != "":
			broken++
		}
	}
	return dropped, broken
}

// printFindings prints a line for each image that has a problem, or with --json all findings.
func printFindings(c *cli.Context, findings []resolve.Finding) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, findings)
	}
	var lines []string
	for _, finding := range findings {
		switch {
		case finding.Repaired:
			lines = append(lines, "dropped "+finding.Ref+": "+finding.Problem)
		case finding.Problem != "":
			lines = append(lines, "broken "+finding.Ref+": "+finding.Problem)
		}
	}
	return printLines(c.App.Writer, lines)
}

func verifyRebuild(ctx context.Context, in invocation) error {
	if in.Bool("repair") {
		return fault.Invalid("--rebuild changes nothing, so it does not go with --repair: " +
			"replace an image with `imgkey resolve --force`")
	}
	name, err := in.oneImage(in.Args().Slice())
	if err != nil {
		return err
	}
	differences, err := in.resolver.Rebuild(ctx, name)
	if err != nil {
		return err
	}

	var failure error
	if len(differences) == 0 {
		logOf(in.Context).Infof("the rebuild has the same files and config")
	} else {
		failure = fmt.Errorf("the rebuild differs in %d files and settings: "+
			"pin what the build downloads, or replace the image with `imgkey resolve --force`", len(differences))
	}
	err = printList(in.Context, differences)
	return errors.Join(failure, err)
}
