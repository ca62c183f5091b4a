package testbed

import (
	"encoding/json"
	"strings"
	"testing"
)

// Result is how a command ended.
type Result struct {
	Stdout  string // trimmed
	Stderr  string
	Code    int
	tb      testing.TB
	command string
}

// OK stops the test unless the command succeeded.
func (r Result) OK() Result {
	r.tb.Helper()
	return r.Exits(0)
}

// Exits stops the test unless the command ended with code and said each of the phrases on standard error.
func (r Result) Exits(code int, phrases ...string) Result {
	r.tb.Helper()
	if r.Code != code {
		r.tb.Fatalf("%s: exit %d, want %d\n%s\n%s", r.command, r.Code, code, r.Stdout, r.Stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stderr, phrase) {
			r.tb.Fatalf("%s: standard error lacks %q:\n%s", r.command, phrase, r.Stderr)
		}
	}
	return r
}

// Image is one object of imgkey's --json output.
type Image struct {
	Name   string
	Key    string
	Ref    string
	Digest string
	Status string
}

// Images reads the --json output of a command that must have succeeded.
func (r Result) Images() []Image {
	r.tb.Helper()
	var images []Image
	Check(r.tb, json.Unmarshal([]byte(r.OK().Stdout), &images))
	return images
}

// Is returns the only image of the --json output, which must have the given status.
func (r Result) Is(status string) Image {
	r.tb.Helper()
	images := r.Images()
	if len(images) != 1 || images[0].Status != status {
		r.tb.Fatalf("%s: got %+v, want one image that is %q\n%s", r.command, images, status, r.Stderr)
	}
	return images[0]
}

// Prints stops the test unless standard output has each of the phrases, with any run of spaces taken for one.
func (r Result) Prints(phrases ...string) Result {
	r.tb.Helper()
	stdout := strings.Join(strings.Fields(r.Stdout), " ")
	for _, phrase := range phrases {
		if !strings.Contains(stdout, phrase) {
			r.tb.Fatalf("%s: standard output lacks %q:\n%s\n%s", r.command, phrase, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Statuses returns the --json output of a command that must have succeeded, as NAME=STATUS between spaces.
func (r Result) Statuses() string {
	r.tb.Helper()
	var all []string
	for _, image := range r.Images() {
		all = append(all, image.Name+"="+image.Status)
	}
	return strings.Join(all, " ")
}
