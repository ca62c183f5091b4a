package config

import (
	"strings"
	"testing"
)

func TestAnInvisibleMistakeIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"images:\n\tci: {}\n": "not tabs",
		"images:\n  ci:\n    target:\u00a0a\n    script: b\n": "no-break spaces",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
