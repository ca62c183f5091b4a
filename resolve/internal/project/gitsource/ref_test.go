package gitsource

import (
	"strings"
	"testing"
)

var pinFiles = map[string]string{
	"":                              "",
	"# only a comment\n":            "",
	"abc1234":                       "abc1234",
	"\uFEFF main \r\n\r\n":          "main",
	"old\n# why\nnew\n# and more\n": "new",
	"main\n#123\n":                  "#123",
	"main\n#123 was merged\n":       "main",
}

func TestRefInPinFile(t *testing.T) {
	for content, want := range pinFiles {
		if got := RefInPinFile([]byte(content)); got != want {
			t.Errorf("%q pins %q, want %q", content, got, want)
		}
	}
}

func TestIsRef(t *testing.T) {
	for text, want := range map[string]bool{
		"main": true, "release/2.1": true, "#123": true, "v2.0.1+cpu": true,
		"": false, "-q": false, "+main": false, "main:other": false, "release/*": false, "main~1": false, "a b": false, "main\n": false, "a\x00": false,
	} {
		if IsRef(text) != want {
			t.Errorf("%q is a ref: want %t", text, want)
		}
	}
}

func FuzzRefInPinFile(f *testing.F) {
	for content := range pinFiles {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		ref := RefInPinFile(content)
		if !strings.Contains(string(content), ref) || strings.Contains(ref, "\n") || ref != strings.TrimSpace(ref) {
			t.Errorf("%q is no trimmed line of the file", ref)
		}
		if again := RefInPinFile(append(content, "\n# a comment\n\n"...)); again != ref {
			t.Errorf("a comment changes %q to %q", ref, again)
		}
		if IsRef(ref) && (strings.HasPrefix(ref, "-") || strings.ContainsAny(ref, ": \x00")) {
			t.Errorf("git would not take %q for a ref", ref)
		}
	})
}
