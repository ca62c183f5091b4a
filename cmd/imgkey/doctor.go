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
		Name:  "doctor",
		Usage: "check what a first run needs",
		Description: "It checks the config, git, the engine, the builder, the disk, the registries and lazy start, " +
			"and exits 1 if one fails." +
			example("imgkey doctor"),
		Flags:  withProjectFlags(),
		Action: runDoctor,
	}
}

// runDoctor does not open the project first, since a project that does not open is one of its findings.
func runDoctor(c *cli.Context) error {
	options, err := readOptions(c)
	if err != nil {
		return err
	}
	diagnoses := resolve.Doctor(c.Context, options)

	var failure error
	for i, diagnosis := range diagnoses {
		diagnoses[i].Detail = fault.Redact(diagnosis.Detail)
		if diagnosis.Health == resolve.Failing {
			failure = errors.New("a first run would fail: see the fixes above")
		}
	}
	err = printDiagnoses(c, diagnoses)
	return errors.Join(failure, err)
}

func printDiagnoses(c *cli.Context, diagnoses []resolve.Diagnosis) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, diagnoses)
	}
	var rows [][]string
	for _, diagnosis := range diagnoses {
		firstLine, _, _ := strings.Cut(diagnosis.Detail, "\n")
		rows = append(rows, []string{string(diagnosis.Health), diagnosis.Name, firstLine})
		if diagnosis.Fix != "" {
			rows = append(rows, []string{"", "", "fix: " + diagnosis.Fix})
		}
	}
	return printTable(c.App.Writer, rows)
}
