package hashing

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
)

// Summary is the short form of Inputs that is stored with an image, to explain a later miss against.
// It maps "LABEL NAME" to a value to show, or to "#" and a digest. A name that ends in "/" is all of a folder.
type Summary map[string]string

const (
	// summaryFiles keeps a manifest to some tens of kilobytes; registries accept 4 MB.
	summaryFiles = 300
	// longestValue is as much of a value as helps a reader.
	longestValue = 100
)

// summarizer gathers the texts that end up under one name.
type summarizer struct {
	shown  Summary
	hashed map[string]hash.Hash
}

// Summary lists the inputs by name, with the files rolled up by folder where there are many.
func (in Inputs) Summary() Summary {
	depth := 1
	for deeper := 2; deeper < 64 && in.countFiles(deeper) <= summaryFiles; deeper *= 2 {
		depth = deeper
	}
	if in.countFiles(depth) > summaryFiles {
		depth = 0
	}
	return in.summarize(func(name string) string { return rollUp(name, depth) })
}

// SummaryShowing is Summary with a digest in place of each arg's value for which mayShow is false.
func (in Inputs) SummaryShowing(mayShow func(name, value string) bool) Summary {
	summary := in.Summary()
	for _, record := range in {
		if record.Label != Arg {
			continue
		}
		for _, state := range record.Words[1:] {
			if value, set := strings.CutPrefix(state, "="); set && value != "" && !mayShow(record.Words[0], value) {
				name := string(Arg) + " " + record.Words[0]
				summary[name] = hidden(summary[name])
			}
		}
	}
	return summary
}

// hidden returns the digest that stands for a value, or for a digest itself.
func hidden(value string) string {
	if strings.HasPrefix(value, "#") {
		return value
	}
	sum := sha256.Sum256([]byte(value + "\n"))
	return "#" + hex.EncodeToString(sum[:6])
}

// SummaryLike lists every file by name, except in the folders that other has rolled up.
func (in Inputs) SummaryLike(other Summary) Summary {
	return in.summarize(func(name string) string {
		for depth := range strings.Count(name, "/") + 1 {
			if folder := rollUp(name, depth); other[folder] != "" {
				return folder
			}
		}
		return name
	})
}

func (in Inputs) countFiles(depth int) int {
	names := map[string]bool{}
	for _, record := range in {
		for i := 0; i < len(record.Files) && len(names) <= summaryFiles; i++ {
			names[rollUp(record.fileName(record.Files[i]), depth)] = true
		}
	}
	return len(names)
}

// rollUp cuts "LABEL PATH" after depth folders.
func rollUp(name string, depth int) string {
	label, file, _ := strings.Cut(name, " ")
	parts := strings.SplitAfterN(file, "/", depth+1)
	switch {
	case depth == 0:
		return label + " ./"
	case len(parts) > depth:
		return label + " " + strings.Join(parts[:depth], "")
	}
	return name
}

func (r Record) fileName(file dockerctx.File) string {
	name := file.Path
	if context := r.Words[0]; context != "." {
		name = context + ":" + name
	}
	if file.Kind == dockerctx.Folder {
		name += "/."
	}
	return string(r.Label) + " " + strings.ToValidUTF8(name, "?")
}

func (in Inputs) summarize(place func(name string) string) Summary {
	s := summarizer{shown: Summary{}, hashed: map[string]hash.Hash{}}
	for _, record := range in {
		switch record.Label {
		case File, Input:
			for i, file := range record.Files {
				// A folder with something in it is implied by that.
				if i+1 == len(record.Files) || !strings.HasPrefix(record.Files[i+1].Path, file.Path+"/") {
					s.hash(place(record.fileName(file)), appendFile(nil, &file))
				}
			}
		case Target, Directive, Instruction:
			s.hash(string(Instruction), []byte(strings.Join(record.Words, "\x00")))
		case Platform, Script:
			s.show(string(record.Label), strings.Join(record.Words, " "))
		case Env:
			s.hash("env "+record.Words[0], []byte(record.Words[1]))
		case Arg, Base, Source, Parent:
			s.show(string(record.Label)+" "+record.Words[0], strings.TrimPrefix(strings.Join(record.Words[1:], " "), "="))
		}
	}
	for name, sum := range s.hashed {
		s.shown[name] = "#" + hex.EncodeToString(sum.Sum(nil)[:6])
	}
	return s.shown
}

func (s summarizer) hash(name string, text []byte) {
	if s.hashed[name] == nil {
		s.hashed[name] = sha256.New()
	}
	s.hashed[name].Write(append(text, '\n'))
}

// show keeps a value readable, unless it is long or holds credentials.
func (s summarizer) show(name, value string) {
	switch earlier, seen := s.shown[name]; {
	case len(value) > longestValue || fault.Redact(value) != value || strings.HasPrefix(value, "#") || looksSecret(name):
		s.hash(name, []byte(value))
	case !seen:
		s.shown[name] = value
	case !slices.Contains(strings.Split(earlier, ", "), value):
		s.shown[name] += ", " + value
	}
}

// looksSecret spots an arg that should have been a secret, so that at least no annotation spells it out.
func looksSecret(name string) bool {
	return slices.ContainsFunc([]string{"TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY"}, func(word string) bool {
		return strings.Contains(strings.ToUpper(name), word)
	})
}

// Diff says in words how the inputs differ from those of an earlier image.
func (in Inputs) Diff(before Summary) []string {
	after := in.SummaryLike(before)
	names := maps.Clone(after)
	maps.Copy(names, before)
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(names)) {
		old, had := before[name]
		now, has := after[name]
		switch subject := describe(name); {
		case !had:
			changes = append(changes, subject+" added")
		case !has:
			changes = append(changes, subject+" removed")
		case hidden(old) == hidden(now):
		case strings.HasPrefix(old, "#") || strings.HasPrefix(now, "#"):
			changes = append(changes, subject+" changed")
		default:
			changes = append(changes, subject+" "+brief(old)+" → "+brief(now))
		}
	}
	return changes
}

func describe(name string) string {
	switch label, rest, _ := strings.Cut(name, " "); Label(label) {
	case File, Input:
		return strings.TrimSuffix(rest, "/.")
	case Instruction:
		return "Dockerfile"
	default:
		return name
	}
}

func brief(value string) string {
	switch {
	case value == "":
		return `""`
	case strings.HasPrefix(value, "sha256:"):
		return value[:min(len(value), len("sha256:")+12)]
	}
	return value
}
