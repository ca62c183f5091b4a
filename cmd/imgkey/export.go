package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:        "export",
		Usage:       "write an image's files, or its OCI archive",
		ArgsUsage:   "[IMAGE] -o PATH",
		Description: "It builds nothing, and needs no engine." + example("imgkey export torch-wheel -o dist"),
		Flags: withBuilder(
			aliased(text("", "output", "write to `PATH`: a folder for files, a file for an archive"), "o"),
			&cli.StringFlag{Name: "format", Usage: "write `FORMAT`: files or oci", Value: "files"},
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			name, err := in.image(in.Args().Slice())
			if err != nil {
				return err
			}
			export := in.resolver.ExportFiles
			switch format := in.String("format"); {
			case in.String("output") == "":
				return fault.Invalid("export needs a place to write to: pass -o PATH")
			case format == "oci":
				export = in.resolver.ExportArchive
			case format != "files":
				return fault.Invalid("--format is %q: it takes files or oci", format)
			}
			result, err := export(ctx, name, in.path(in.String("output")))
			if err != nil {
				return err
			}
			return printRefs(in.Context, []resolve.Result{result})
		}),
	}
}
