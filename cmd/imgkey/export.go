package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "write an image's files, or its OCI archive",
		ArgsUsage: "[IMAGE] -o PATH",
		Description: "It builds nothing, and needs no engine. " +
			"A folder that holds an earlier export may have only files that this export overwrites." +
			example("imgkey export torch-wheel -o dist"),
		Flags: withBuilderFlags(
			withAlias("o", stringFlag(ownGroup, "output",
				"write to `PATH`: a folder for files, a file for an archive")),
			&cli.StringFlag{
				Category: ownGroup,
				Name:     "format",
				Usage:    "write `FORMAT`: files or oci",
				Value:    "files",
			},
		),
		Action: withResolver(runExport),
	}
}

func runExport(ctx context.Context, in invocation) error {
	name, err := in.oneImage(in.Args().Slice())
	if err != nil {
		return err
	}
	if in.String("output") == "" {
		return fault.Invalid("export needs a place to write to: pass -o PATH")
	}
	output := in.path(in.String("output"))

	var result resolve.Result
	switch format := in.String("format"); format {
	case "files":
		result, err = in.resolver.ExportFiles(ctx, name, output)
	case "oci":
		result, err = in.resolver.ExportArchive(ctx, name, output)
	default:
		return fault.Invalid("--format is %q: it takes files or oci", format)
	}
	if err != nil {
		return err
	}
	return printRefs(in.Context, []resolve.Result{result})
}
