// Package actions writes a step's outputs and summary under GitHub Actions, and does nothing elsewhere.
package actions

import (
	"crypto/rand"
	"fmt"
	"html"
	"maps"
	"os"
	"slices"
	"strings"
)

// The environment variables in which the runner names the files that it reads after a step.
const (
	outputVariable  = "GITHUB_OUTPUT"
	summaryVariable = "GITHUB_STEP_SUMMARY"
	envVariable     = "GITHUB_ENV"
)

// SetOutputs sets outputs of the step.
func SetOutputs(outputs map[string]string) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		text.WriteString(formatOutput(name, outputs[name]))
	}
	return appendTo(outputVariable, text.String())
}

// SetVariable sets an environment variable for the job's later steps.
func SetVariable(name, value string) error {
	return appendTo(envVariable, formatOutput(name, value))
}

func formatOutput(name, value string) string {
	if !strings.ContainsAny(value, "\r\n") {
		return name + "=" + value + "\n"
	}
	// The delimiter is random so that a value cannot end itself and set another output.
	delimiter := rand.Text()
	return fmt.Sprintf("%s<<%s\n%s\n%s\n", name, delimiter, value, delimiter)
}

// HasSummary reports whether there is a step summary to add to.
func HasSummary() bool {
	return os.Getenv(summaryVariable) != ""
}

// AddTable adds a table to the step's summary. The first row is the heading.
// The table is HTML because Markdown has no reliable way to escape text.
func AddTable(rows [][]string) error {
	var text strings.Builder
	text.WriteString("<table>\n")
	for i, row := range rows {
		cellFormat := "<td><code>%s</code></td>"
		if i == 0 {
			cellFormat = "<th>%s</th>"
		}
		text.WriteString("<tr>")
		for _, value := range row {
			escaped := strings.ReplaceAll(html.EscapeString(value), "\n", "<br>")
			fmt.Fprintf(&text, cellFormat, escaped)
		}
		text.WriteString("</tr>\n")
	}
	text.WriteString("</table>\n\n")
	return appendTo(summaryVariable, text.String())
}

// AddMermaid adds a diagram to the step's summary.
func AddMermaid(lines []string) error {
	return appendTo(summaryVariable, "```mermaid\n"+strings.Join(lines, "\n")+"\n```\n\n")
}

// appendTo appends text to the file that an environment variable names, if the variable is set.
func appendTo(variable, text string) error {
	path := os.Getenv(variable)
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("writing to $%s: %w", variable, err)
	}
	if _, err := file.WriteString(text); err != nil {
		file.Close()
		return err
	}
	return file.Close()
}
