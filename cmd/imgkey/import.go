package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name:        "import",
		Usage:       "put an exported OCI archive in this machine's cache",
		ArgsUsage:   "ARCHIVE",
		Description: "Its key then hits here. It needs no engine." + example("imgkey import ci.tar"),
		Flags:       withCommonFlags(),
		Action:      withResolver(runImport),
	}
}

func runImport(ctx context.Context, in invocation) error {
	if in.NArg() != 1 {
		return fault.Invalid("import takes one archive, made by `imgkey export --format oci`")
	}
	results, err := in.resolver.Import(ctx, in.path(in.Args().First()))
	if err != nil {
		return err
	}
	return printRefs(in.Context, results)
}
