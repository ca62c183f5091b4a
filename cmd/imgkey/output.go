package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// printJSON prints items as an array.
func printJSON[T any](w io.Writer, items []T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(nonNil(items)); err != nil {
		return err
	}
	// A CI runner may take ## for the start of a command. To a reader of JSON the escape is the same string.
	_, err := io.WriteString(w, strings.ReplaceAll(text.String(), "##", `#\u0023`))
	return err
}

// nonNil makes a nil slice an empty one, which JSON writes as [] and not as null.
func nonNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, ui.Escape(line)); err != nil {
			return err
		}
	}
	return nil
}

// printTable prints rows in aligned columns.
func printTable(w io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, ui.Escape(strings.Join(row, "\t")))
	}
	table.Flush()

	// A row whose last cell is empty ends in padding.
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// printList prints a line for each item, or with --json an array.
func printList(c *cli.Context, items []string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, items)
	}
	return printLines(c.App.Writer, items)
}

// printRefs prints the reference of each image that exists, or with --json all results.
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

// logOf returns the log for what a command says on standard error.
func logOf(c *cli.Context) *ui.Log {
	if c.Bool("quiet") {
		return ui.New(c.App.ErrWriter, ui.Quiet)
	}
	return ui.New(c.App.ErrWriter, ui.Normal)
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd()))
}
