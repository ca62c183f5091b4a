package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// printJSON prints an array, and an empty one for nothing.
func printJSON[T any](w io.Writer, items []T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(append([]T{}, items...))
}

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	return nil
}

func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printRefs prints the reference of each image that exists.
func printRefs(c *cli.Context, results []resolve.Result) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, results)
	}
	var refs []string
	for _, result := range results {
		if result.Status != resolve.Miss {
			refs = append(refs, result.Ref)
		}
	}
	return printLines(c.App.Writer, refs)
}

func logOf(c *cli.Context) *ui.Log {
	if c.Bool("quiet") {
		return ui.New(c.App.ErrWriter, ui.Quiet)
	}
	return ui.New(c.App.ErrWriter, ui.Normal)
}
