// Package actions writes a step's outputs and summary under GitHub Actions, and does nothing elsewhere.
package actions

import (
	"crypto/rand"
	"errors"
	"fmt"
	"html"
	"maps"
	"os"
	"slices"
	"strings"
)

// SetOutputs sets outputs of the step. No value can end its own and start another.
func SetOutputs(outputs map[string]string) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if value := outputs[name]; strings.ContainsAny(value, "\r\n") {
			fmt.Fprintf(&text, "%s<<%s\n%s\n%[2]s\n", name, rand.Text(), value)
		} else {
			fmt.Fprintf(&text, "%s=%s\n", name, value)
		}
	}
	return appendTo("GITHUB_OUTPUT", text.String())
}

// AddTable adds a table to the step's summary. Its first row is the heading. It is HTML, where escaping is exact.
func AddTable(rows [][]string) error {
	var text strings.Builder
	text.WriteString("<table>\n")
	for i, row := range rows {
		cell := "<td><code>%s</code></td>"
		if i == 0 {
			cell = "<th>%s</th>"
		}
		text.WriteString("<tr>")
		for _, value := range row {
			fmt.Fprintf(&text, cell, strings.ReplaceAll(html.EscapeString(value), "\n", "<br>"))
		}
		text.WriteString("</tr>\n")
	}
	return appendTo("GITHUB_STEP_SUMMARY", text.String()+"</table>\n\n")
}

// HasSummary reports whether there is a step summary to add to.
func HasSummary() bool { return os.Getenv("GITHUB_STEP_SUMMARY") != "" }

// AddMermaid adds a diagram to the step's summary.
func AddMermaid(lines []string) error {
	return appendTo("GITHUB_STEP_SUMMARY", "```mermaid\n"+strings.Join(lines, "\n")+"\n```\n\n")
}

func appendTo(variable, text string) error {
	path := os.Getenv(variable)
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("writing to $%s: %w", variable, err)
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
