package hashing

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
)

// Summary is the short form of Inputs that is stored with an image, to explain a later miss.
// It maps "LABEL NAME" to a value to show, or to "#" and a digest. A name that ends in "/" is all of a folder.
type Summary map[string]string

const (
	// maxShownLength is as much of a value as helps a reader.
	maxShownLength = 100
	// hiddenPrefix marks a value of a summary as a digest.
	hiddenPrefix = "#"
	// hiddenSize is how many bytes of a digest a summary keeps. They explain a miss, and never decide one.
	hiddenSize = 6
)

// secretWords appear in the names of args that should have been secrets.
var secretWords = []string{"TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY"}

// Summary lists the inputs by name. Where there are many files, it rolls them up by folder.
func (in Inputs) Summary() Summary {
	depth := in.summaryDepth()
	return in.summarize(func(name string) string {
		return rollUp(name, depth)
	})
}

// SummaryShowing is Summary with a digest in place of each arg's value for which mayShow is false.
func (in Inputs) SummaryShowing(mayShow func(name, value string) bool) Summary {
	summary := in.Summary()
	for _, record := range in {
		if record.Label != Arg {
			continue
		}
		arg := record.Words[0]
		for _, state := range record.Words[1:] {
			value, isSet := strings.CutPrefix(state, "=")
			if isSet && value != "" && !mayShow(arg, value) {
				name := summaryName(Arg, arg)
				summary[name] = hide(summary[name])
			}
		}
	}
	return summary
}

// SummaryLike lists every file by name, except in the folders that other has rolled up.
func (in Inputs) SummaryLike(other Summary) Summary {
	return in.summarize(func(name string) string {
		for depth := range strings.Count(name, "/") + 1 {
			folder := rollUp(name, depth)
			if other[folder] != "" {
				return folder
			}
		}
		return name
	})
}

// summarize makes a summary in which each file counts under the name that group returns for its own.
func (in Inputs) summarize(group func(name string) string) Summary {
	s := summarizer{group: group, shown: Summary{}, hashed: map[string]hash.Hash{}}
	for _, record := range in {
		s.add(record)
	}
	return s.finish()
}

// summarizer gathers the values that end up under each name of a summary.
type summarizer struct {
	group  func(name string) string
	shown  Summary
	hashed map[string]hash.Hash
}

func (s summarizer) add(record Record) {
	words := record.Words
	switch record.Label {
	case File, Input:
		s.addFiles(record)
	case Target, Directive, Instruction:
		s.hash(string(Instruction), []byte(strings.Join(words, "\x00")))
	case Platform, Script:
		s.show(string(record.Label), strings.Join(words, " "))
	case Env:
		s.hash(summaryName(Env, words[0]), []byte(words[1]))
	case Arg, Base, Source, Parent:
		value := strings.TrimPrefix(strings.Join(words[1:], " "), "=")
		s.show(summaryName(record.Label, words[0]), value)
	}
}

func (s summarizer) addFiles(record Record) {
	files := record.Files
	for i, file := range files {
		// A folder that is not empty is implied by its files, which follow it.
		hasFiles := i+1 < len(files) && strings.HasPrefix(files[i+1].Path, file.Path+"/")
		if hasFiles && file.Mode == 0 {
			continue
		}
		name := s.group(record.fileName(file))
		s.hash(name, appendFile(nil, &file))
	}
}

// hash adds a line to the digest of a name.
func (s summarizer) hash(name string, line []byte) {
	if s.hashed[name] == nil {
		s.hashed[name] = sha256.New()
	}
	s.hashed[name].Write(append(line, '\n'))
}

// show adds a value to those that a name lists, or to its digest if the value is not fit to show.
func (s summarizer) show(name, value string) {
	if !fitToShow(name, value) {
		s.hash(name, []byte(value))
		return
	}
	earlier, seen := s.shown[name]
	if !seen {
		s.shown[name] = value
		return
	}
	if !slices.Contains(strings.Split(earlier, ", "), value) {
		s.shown[name] = earlier + ", " + value
	}
}

// finish returns the summary. A name that has both a digest and values shows only the digest.
func (s summarizer) finish() Summary {
	for name, digest := range s.hashed {
		s.shown[name] = formatHidden(digest.Sum(nil))
	}
	return s.shown
}

func summaryName(label Label, name string) string {
	return string(label) + " " + name
}

// fileName returns the name of one of the record's files in a summary: "LABEL [CONTEXT:]PATH".
func (r Record) fileName(file dockerctx.File) string {
	name := file.Path
	if context := r.Words[0]; context != "." {
		name = context + ":" + name
	}
	if file.Kind == dockerctx.Folder {
		name += "/."
	}
	return summaryName(r.Label, strings.ToValidUTF8(name, "?"))
}

// fitToShow reports whether a value is short, cannot be taken for a digest, and seems to hold no credentials.
func fitToShow(name, value string) bool {
	if len(value) > maxShownLength || isHidden(value) {
		return false
	}
	return fault.Redact(value) == value && !looksSecret(name)
}

func looksSecret(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(secretWords, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// hide returns the digest that summarizer.hash makes of a single value. A digest is returned as it is.
func hide(value string) string {
	if isHidden(value) {
		return value
	}
	sum := sha256.Sum256([]byte(value + "\n"))
	return formatHidden(sum[:])
}

func isHidden(value string) bool {
	return strings.HasPrefix(value, hiddenPrefix)
}

func formatHidden(sum []byte) string {
	return hiddenPrefix + hex.EncodeToString(sum[:hiddenSize])
}
