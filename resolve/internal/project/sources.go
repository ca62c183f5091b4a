package project

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/gitsource"
	"github.com/imgkey/imgkey/resolve/internal/project/lockfile"
)

// versionFile returns the file that holds a source's version.
func versionFile(pin lockfile.Source) string { return cmp.Or(pin.VersionFile, "version.txt") }

// sourceURL returns where git finds a source. It is safe for concurrent use.
func (p *Project) sourceURL(name string) string {
	url := p.Config.Sources[name].Git.Value
	if first, _, _ := strings.Cut(url, "/"); !strings.Contains(first, ":") {
		return p.OnDisk(url)
	}
	return url
}

// sourceOrder returns the sources, each after the one that pins it.
func (p *Project) sourceOrder() ([]string, error) {
	var order []string
	for _, name := range slices.Sorted(maps.Keys(p.Config.Sources)) {
		var chain []string
		for ; name != ""; name = p.Config.Sources[name].RefFrom.Source.Value {
			from := p.Config.Sources[name].RefFrom.Source
			chain = append(chain, name)
			if slices.Contains(chain, from.Value) {
				return nil, from.Errorf("the sources %s take their refs from each other in a cycle", strings.Join(chain, ", "))
			}
			if _, ok := p.Config.Sources[from.Value]; !ok && from.Value != "" {
				return nil, p.unknownSource(from, from.Value)
			}
		}
		for _, name := range slices.Backward(chain) {
			if !slices.Contains(order, name) {
				order = append(order, name)
			}
		}
	}
	return order, nil
}

func (p *Project) unknownSource(at config.Text, name string) error {
	return at.Errorf("there is no source %q: `sources` has %q", name, slices.Sorted(maps.Keys(p.Config.Sources)))
}

// wanted returns what the config asks of a source, with no commit or version. Its Ref is empty when the
// pin files of another source give it; From then names those, at the commit that the lock has for that source.
func (p *Project) wanted(name string) (lockfile.Source, error) {
	declared := p.Config.Sources[name]
	want := lockfile.Source{Git: withoutCredentials(declared.Git.Value), VersionFile: declared.VersionFile.Value}
	if want.Git == "" || strings.HasPrefix(want.Git, "-") {
		return want, declared.Git.Errorf("the source %s needs `git`, the URL of its repository", name)
	}
	if from := declared.RefFrom.Source.Value; from != "" {
		files := strings.Join(values(declared.RefFrom.Files), ",")
		want.From = fmt.Sprintf("%s@%.12s:%s", from, p.Lock.Sources[from].Commit, files)
		if declared.Ref.Value != "" {
			want.From += " or " + declared.Ref.Value
		}
		return want, nil
	}
	var err error
	want.Ref, err = p.refOf(name, "the checkout", func(file string) ([]byte, bool, error) {
		content, err := p.read(file)
		if dockerctx.IsAbsent(err) {
			return nil, false, nil
		}
		return content, true, err
	})
	return want, err
}

// withoutCredentials also drops a URL's query, where some hosts take a token.
func withoutCredentials(url string) string {
	url, _, _ = strings.Cut(fault.Redact(url), "?")
	return url
}

// refOf returns a source's ref: that of the first pin file that read finds, or else its `ref`.
func (p *Project) refOf(name, place string, read func(file string) ([]byte, bool, error)) (string, error) {
	declared := p.Config.Sources[name]
	ref := declared.Ref
	for _, file := range declared.RefFrom.Files {
		content, found, err := read(file.Value)
		if err != nil {
			return "", err
		}
		if pinned := gitsource.RefInPinFile(content); found && pinned != "" {
			ref = file.With(pinned)
			break
		}
	}
	switch files := declared.RefFrom.Files; {
	case ref.Value == "" && len(files) > 0:
		return "", files[0].Errorf("the source %s has no ref: %s has no pin in %q; "+
			"correct `files`, or add a `ref` to fall back on", name, place, values(files))
	case ref.Value == "":
		return "", declared.Git.Errorf(
			`the source %s needs a ref: a branch, a tag, a commit, or a pull request in quotes, as "#123"`, name)
	case !gitsource.IsRef(ref.Value):
		return "", ref.Errorf("the source %s has the ref %q, which is no branch, tag, commit or pull request",
			name, ref.Value)
	}
	return ref.Value, nil
}

// satisfies reports whether a pin is one for what is wanted.
func satisfies(pin, want lockfile.Source) bool {
	want.Ref = cmp.Or(want.Ref, pin.Ref)
	want.Commit = pin.Commit
	want.Version = pin.Version
	return pin == want
}

// pinned returns the lock's entry for a source, if it is still what the config asks for.
func (p *Project) pinned(name string) (lockfile.Source, error) {
	if _, err := p.sourceOrder(); err != nil {
		return lockfile.Source{}, err
	}
	declared := p.Config.Sources[name]
	if from := declared.RefFrom.Source.Value; from != "" {
		if _, err := p.pinned(from); err != nil {
			return lockfile.Source{}, err
		}
	}
	want, err := p.wanted(name)
	if err != nil {
		return lockfile.Source{}, err
	}
	switch pin, locked := p.Lock.Sources[name]; {
	case !locked:
		return pin, declared.Git.Errorf("the source %s is not in %s: run `imgkey lock`", name, lockfile.FileName)
	case !satisfies(pin, want):
		return pin, declared.Git.Errorf("the source %s has changed since %s pinned it at %s: run `imgkey lock`",
			name, lockfile.FileName, pin.Ref)
	default:
		return pin, nil
	}
}
