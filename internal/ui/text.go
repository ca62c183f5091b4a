package ui

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"
)

// maxListed is how many items of a list Abridge shows.
const maxListed = 12

// Escape makes text one line that neither a terminal nor a CI runner takes for a command.
// All user text that imgkey prints goes through it.
func Escape(text string) string {
	return escapeCommands(escapeControls(text))
}

// escapeControls writes control characters and line separators as Go escapes. Tabs stay.
func escapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		isControl := unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp)
		if isControl && r != '\t' {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// escapeCommands breaks the markers that start a command of GitHub Actions or Azure Pipelines.
func escapeCommands(line string) string {
	line = strings.ReplaceAll(line, "##[", `#\x23[`)
	line = strings.ReplaceAll(line, "##vso[", `#\x23vso[`)
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		return strings.Replace(line, "::", `\x3a:`, 1)
	}
	return line
}

// Abridge joins the first few items of a list that may be long.
func Abridge(items []string, separator string) string {
	if len(items) > maxListed {
		more := fmt.Sprintf("and %d more", len(items)-maxListed)
		items = append(slices.Clone(items[:maxListed]), more)
	}
	return strings.Join(items, separator)
}

// Age says how long ago something was, as in "3 days".
func Age(since time.Time) string {
	return strings.ToLower(units.HumanDuration(time.Since(since)))
}

// Seconds formats the length of a build or a step, as in "4.2s" or "12m5s".
func Seconds(seconds float64) string {
	if seconds < 10 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(math.Round(seconds)) * time.Second).String()
}

// Size formats a number of bytes for people, as in "1.23GB".
func Size(bytes int64) string {
	return units.HumanSizeWithPrecision(float64(bytes), 3)
}
