// Package lockfile reads and writes imgkey.lock, which is a stored format: see docs/how-it-works/formats.md.
package lockfile

import (
	"bytes"
	_ "crypto/sha256" // A digest is valid only if its algorithm is linked in.
	"strings"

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
	remedy  = "restore it, or delete it and run `imgkey lock`"
)

// Lock pins what a build takes from elsewhere.
type Lock struct {
	Version int               `yaml:"version"`
	Hour    string            `yaml:"hour"`
	Bases   map[string]string `yaml:"bases,omitempty"` // digests, by the reference as it is written
	Sources map[string]Source `yaml:"sources,omitempty"`
}

// Source is a pinned git repository.
type Source struct {
	Git         string `yaml:"git"` // without credentials
	Ref         string `yaml:"ref"`
	From        string `yaml:"from,omitempty"` // the pin files, in another source, that gave Ref
	VersionFile string `yaml:"version-file,omitempty"`
	Commit      string `yaml:"commit"`
	Version     string `yaml:"version,omitempty"`
}

// New returns an empty lock.
func New() *Lock {
	return &Lock{
		Version: version,
		Bases:   map[string]string{},
		Sources: map[string]Source{},
	}
}

// Parse reads a lock, and checks its version and its pins.
func Parse(text []byte) (*Lock, error) {
	lock := &Lock{}
	if err := yaml.Unmarshal(text, lock); err != nil {
		return nil, fault.Invalid("%s: %w: %s", FileName, err, remedy)
	}
	if lock.Version != version {
		return nil, fault.Invalid("%s has version %d, and this imgkey reads version %d: upgrade imgkey, or else %s",
			FileName, lock.Version, version, remedy)
	}
	for name, source := range lock.Sources {
		if !isCommitID(source.Commit) {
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

// isCommitID reports whether text is a full SHA-1 or SHA-256, as git prints it.
func isCommitID(text string) bool {
	if len(text) != 40 && len(text) != 64 {
		return false
	}
	return strings.Trim(text, "0123456789abcdef") == ""
}

// Text returns the file's content, with every mapping sorted.
func (l *Lock) Text() ([]byte, error) {
	text := bytes.NewBufferString(banner)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := encoder.Encode(l); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}
