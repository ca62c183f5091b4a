package dockerctx

import (
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// The flags in which an instruction can name a stage.
const (
	fromFlag  = "--from="
	mountFlag = "--mount="
)

// stageNumbers numbers the reached stages in order. The key calls stages by these numbers,
// so that neither renaming a stage nor adding an unreached one changes it.
type stageNumbers map[*stage]int

func numberReached(stages []*stage) stageNumbers {
	numbers := stageNumbers{}
	for _, s := range stages {
		if s.reached {
			next := len(numbers)
			numbers[s] = next
		}
	}
	return numbers
}

// label returns what the key calls a stage. No stage or image can have such a name.
func (n stageNumbers) label(s *stage) string {
	return "stage#" + strconv.Itoa(n[s])
}

// canonicalInstructions returns the reached stages in a form that holds all that the builder acts on, and no more.
func canonicalInstructions(stages []*stage, numbers stageNumbers) []Words {
	var all []Words
	for _, s := range stages {
		if !s.reached {
			continue
		}
		all = append(all, s.canonicalFrom(numbers))
		for _, step := range s.steps {
			all = append(all, step.canonical(numbers))
		}
	}
	return all
}

func (s *stage) canonicalFrom(numbers stageNumbers) Words {
	words := append(Words{"FROM"}, s.from.Flags...)
	if s.parent != nil {
		return append(words, numbers.label(s.parent))
	}
	return append(words, s.base)
}

// canonical returns the instruction's name, its flags, a separator, its arguments, and its heredocs.
func (s step) canonical(numbers stageNumbers) Words {
	words := Words{strings.ToUpper(s.node.Value)}
	for _, flag := range s.node.Flags {
		words = append(words, s.canonicalFlag(flag, numbers))
	}
	// The separator tells the JSON form from the shell form, and keeps an argument from passing for a flag.
	if s.node.Attributes["json"] {
		words = append(words, "[]")
	} else {
		words = append(words, "--")
	}
	words = append(words, s.arguments()...)
	for _, heredoc := range s.node.Heredocs {
		words = append(words, "<<", heredoc.Content)
	}
	return words
}

func (s step) arguments() []string {
	if strings.ToLower(s.node.Value) == command.Onbuild { // as BuildKit compares it
		// The image stores a trigger as it is written, so its text counts.
		return []string{strings.TrimSpace(s.node.Original)[len("ONBUILD"):]}
	}
	var arguments []string
	for next := s.node.Next; next != nil; next = next.Next {
		arguments = append(arguments, next.Value)
	}
	return arguments
}

// canonicalFlag puts a stage's label in place of its name or number. The rest of a flag stays as it is written.
// BuildKit takes the name of a flag only in lower case, so a prefix is enough to tell which it is.
func (s step) canonicalFlag(flag string, numbers stageNumbers) string {
	if len(s.stages) == 0 {
		return flag
	}
	if from, ok := strings.CutPrefix(flag, fromFlag); ok && s.stages[from] != nil {
		return fromFlag + numbers.label(s.stages[from])
	}
	if mount, ok := strings.CutPrefix(flag, mountFlag); ok {
		return mountFlag + s.canonicalMount(mount, numbers)
	}
	return flag
}

// canonicalMount rewrites each option of a mount that names a stage, however it is spelled, as from=LABEL.
func (s step) canonicalMount(mount string, numbers stageNumbers) string {
	options := splitMountOptions(mount)
	for i, option := range options {
		if other := s.stages[parseMountFrom(option)]; other != nil {
			options[i] = "from=" + numbers.label(other)
		}
	}
	return strings.Join(options, ",")
}

// splitMountOptions splits a mount, which BuildKit has accepted as a line of CSV, at the commas outside quotes.
// A CSV reader would drop the quotes, which are part of existing keys.
func splitMountOptions(mount string) []string {
	var options []string
	start := 0
	inQuotes := false
	for i, c := range mount {
		switch {
		case c == '"':
			inQuotes = !inQuotes
		case c == ',' && !inQuotes:
			options = append(options, mount[start:i])
			start = i + 1
		}
	}
	return append(options, mount[start:])
}

// parseMountFrom asks BuildKit what one option of a mount says to mount from. It returns "" for any other option.
func parseMountFrom(option string) string {
	parsed, err := instructions.ParseCommand(&parser.Node{Value: command.Run, Flags: []string{mountFlag + option}})
	if err != nil {
		return ""
	}
	run := parsed.(*instructions.RunCommand)
	return instructions.GetMounts(run)[0].From
}
