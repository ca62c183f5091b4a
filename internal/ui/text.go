package ui

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agext/levenshtein"
	"github.com/docker/go-units"
)

// Escape makes text one line that neither a terminal nor a CI runner takes for a command. All that imgkey prints of
// a user's text goes through it.
func Escape(text string) string {
	var line strings.Builder
	for _, r := range text {
		if r == '\t' || !unicode.IsControl(r) && !unicode.In(r, unicode.Zl, unicode.Zp) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	text = strings.NewReplacer("##[", `#\x23[`, "##vso[", `#\x23vso[`).Replace(line.String())
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		return strings.Replace(text, "::", `\x3a:`, 1)
	}
	return text
}

// Abridge joins the first few items of a list that may be long.
func Abridge(items []string, separator string) string {
	const most = 12
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}

// Age says how long ago something was, as in "3 days".
func Age(since time.Time) string { return strings.ToLower(units.HumanDuration(time.Since(since))) }

// Nearest returns the choice that word is likely a slip for, or nothing if none is near.
func Nearest(word string, choices []string) string {
	distance := func(choice string) int {
		a, b := strings.ToLower(word), strings.ToLower(choice)
		if min(len(a), len(b)) >= 3 && (strings.Contains(a, b) || strings.Contains(b, a)) {
			return min(2, levenshtein.Distance(a, b, nil))
		}
		return levenshtein.Distance(a, b, nil)
	}
	if len(choices) == 0 {
		return ""
	}
	best := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	if d := distance(best); d > max(2, len(word)/3) || d >= max(len(word), len(best)) || d > 1 && len(word) < 3 {
		return ""
	}
	return best
}

// Suggest ends a complaint about word: with the nearest choice if one is near, and else with the choices.
func Suggest(word string, choices []string) string {
	if nearest := Nearest(word, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(choices) == 0 {
		return "there is none to choose from"
	}
	return "choose from " + Abridge(choices, ", ")
}
