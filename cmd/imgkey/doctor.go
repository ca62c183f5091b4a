package main

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "check what a first run needs",
		Description: "It checks the config, git, the engine, the builder, the disk, the registries and lazy start, and exits 1 if one fails." + example("imgkey doctor"),
		Flags:       withProject(),
		Action: func(c *cli.Context) error {
			options, err := readOptions(c)
			if err != nil {
				return err
			}
			diagnoses := resolve.Doctor(c.Context, options)
			var rows [][]string
			for i, d := range diagnoses {
				diagnoses[i].Detail = fault.Redact(d.Detail)
				first, _, _ := strings.Cut(diagnoses[i].Detail, "\n")
				if rows = append(rows, []string{string(d.Health), d.Name, first}); d.Fix != "" {
					rows = append(rows, []string{"", "", "fix: " + d.Fix})
				}
				if d.Health == resolve.Failing {
					err = errors.New("a first run would fail: see the fixes above")
				}
			}
			if c.Bool("json") {
				return errors.Join(err, printJSON(c.App.Writer, diagnoses))
			}
			return errors.Join(err, printTable(c.App.Writer, rows))
		},
	}
}
