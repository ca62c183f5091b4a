package config

import (
	"strings"
	"testing"
)

func TestAnInvisibleMistakeIsNamed(t *testing.T) {
	tests := []struct{ text, want string }{
		{text: "images:\n\tci: {}\n", want: "not tabs"},
		{text: "images:\n  ci:\n    target:\u00a0a\n    script: b\n", want: "no-break spaces"},
	}
	for _, test := range tests {
		_, err := Parse([]byte(test.text))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q gives %v, want %q", test.text, err, test.want)
		}
	}
}
