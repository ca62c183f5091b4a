// Package lockfile reads and writes imgkey.lock, which is a stored format: see docs/how-it-works/formats.md.
package lockfile

import (
	"bytes"
	_ "crypto/sha256" // A digest is valid only if its algorithm is linked in.
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

const (
	// FileName is the lock's name in the project's root.
	FileName = "imgkey.lock"
	// HourLayout is how the hour is written, in UTC.
	HourLayout = "2006.01.02.15"

	version = 1
	banner  = "# Written by `imgkey lock`. Commit it; move its pins with `imgkey lock --update`.\n"
)

// Lock pins what a build takes from elsewhere.
type Lock struct {
	Version int               `yaml:"version"`
	Hour    string            `yaml:"hour"`
	Bases   map[string]string `yaml:"bases,omitempty"` // digests, by reference as written
	Sources map[string]Source `yaml:"sources,omitempty"`
}

// Source is a pinned git repository.
type Source struct {
	Git         string `yaml:"git"` // without credentials
	Ref         string `yaml:"ref"`
	From        string `yaml:"from,omitempty"` // the pin files of another source that gave Ref
	VersionFile string `yaml:"version-file,omitempty"`
	Commit      string `yaml:"commit"`
	Version     string `yaml:"version,omitempty"`
}

// New returns an empty lock.
func New() *Lock {
	return &Lock{Version: version, Bases: map[string]string{}, Sources: map[string]Source{}}
}

// Parse reads a lock.
func Parse(text []byte) (*Lock, error) {
	const remedy = "restore it, or delete it and run `imgkey lock`"
	lock := &Lock{}
	if err := yaml.Unmarshal(text, lock); err != nil {
		return nil, fault.Invalid("%s: %w: %s", FileName, err, remedy)
	}
	if lock.Version != version {
		return nil, fault.Invalid("%s has version %d, and this imgkey reads version %d: upgrade imgkey, or else %s", FileName, lock.Version, version, remedy)
	}
	commit := regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	for name, source := range lock.Sources {
		if !commit.MatchString(source.Commit) {
			return nil, fault.Invalid("%s: the commit of %s is %q: %s", FileName, name, source.Commit, remedy)
		}
	}
	for ref, pin := range lock.Bases {
		if digest.Digest(pin).Validate() != nil {
			return nil, fault.Invalid("%s: the digest of %s is %q: %s", FileName, ref, pin, remedy)
		}
	}
	return lock, nil
}

// Text returns the file's content, with every mapping sorted.
func (l *Lock) Text() ([]byte, error) {
	text := bytes.NewBufferString(banner)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := encoder.Encode(l)
	return text.Bytes(), err
}

// Changes says how the pins differ from those of an older lock. The hour does not count.
func (l *Lock) Changes(old *Lock) []string {
	return append(
		changes("source", old.Sources, l.Sources, func(s Source) string { return fmt.Sprintf("%s@%.12s", s.Ref, s.Commit) }),
		changes("base", old.Bases, l.Bases, func(pin string) string { return fmt.Sprintf("%.19s", pin) })...,
	)
}

func changes[T comparable](kind string, before, after map[string]T, show func(T) string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		switch old, had := before[name]; {
		case !had:
			lines = append(lines, fmt.Sprintf("%s %s added: %s", kind, name, show(after[name])))
		case show(old) != show(after[name]):
			lines = append(lines, fmt.Sprintf("%s %s: %s → %s", kind, name, show(old), show(after[name])))
		case old != after[name]:
			lines = append(lines, fmt.Sprintf("%s %s: pinned afresh at %s", kind, name, show(old)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, has := after[name]; !has {
			lines = append(lines, fmt.Sprintf("%s %s removed", kind, name))
		}
	}
	return lines
}
