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
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(append([]T{}, items...)); err != nil {
		return err
	}
	// The same string to a reader of JSON, and no command to a CI runner.
	_, err := io.WriteString(w, strings.ReplaceAll(text.String(), "##", `#\u0023`))
	return err
}

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, ui.Escape(line)); err != nil {
			return err
		}
	}
	return nil
}

func printTable(w io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, ui.Escape(strings.Join(row, "\t")))
	}
	table.Flush()
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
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
