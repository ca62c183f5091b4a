package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

const (
	// typoDistance is how many edits still count as a typo in a word of ordinary length.
	typoDistance = 2
	// minWordLength is the length below which a word resembles too many others to be matched loosely.
	minWordLength = 3
)

// Suggest returns the advice that ends a message about an unknown word: the nearest choice, or else all of them.
func Suggest(word string, choices []string) string {
	if len(choices) == 0 {
		return "there is none to choose from"
	}
	if nearest := Nearest(word, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "choose from " + Abridge(choices, ", ")
}

// Nearest returns the choice that word is likely a typo of, or "" if none is near.
func Nearest(word string, choices []string) string {
	if len(choices) == 0 {
		return ""
	}
	nearest := slices.MinFunc(choices, func(a, b string) int {
		return distance(word, a) - distance(word, b)
	})
	if !isTypoOf(word, nearest) {
		return ""
	}
	return nearest
}

func isTypoOf(word, choice string) bool {
	edits := distance(word, choice)
	if edits >= max(len(word), len(choice)) {
		return false // They have nothing in common.
	}
	if len(word) < minWordLength {
		return edits <= 1
	}
	return edits <= max(typoDistance, len(word)/3)
}

// distance counts the edits between two words, ignoring case. A word that contains the other is always near it.
func distance(a, b string) int {
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	edits := levenshtein.Distance(a, b, nil)
	oneContainsOther := strings.Contains(a, b) || strings.Contains(b, a)
	if oneContainsOther && min(len(a), len(b)) >= minWordLength {
		return min(edits, typoDistance)
	}
	return edits
}
