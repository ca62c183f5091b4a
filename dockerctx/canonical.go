package dockerctx

import (
	"strconv"
	"strings"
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
	if strings.ToUpper(s.node.Value) == "ONBUILD" {
		// The image stores a trigger as it is written, so its text counts.
		return []string{strings.TrimSpace(s.node.Original)[len("ONBUILD"):]}
	}
	var arguments []string
	for next := s.node.Next; next != nil; next = next.Next {
		arguments = append(arguments, next.Value)
	}
	return arguments
}

// canonicalFlag puts a stage's label in place of its name or number in --from=X and --mount=…,from=X.
func (s step) canonicalFlag(flag string, numbers stageNumbers) string {
	if from, ok := strings.CutPrefix(flag, fromFlag); ok && s.stages[from] != nil {
		return fromFlag + numbers.label(s.stages[from])
	}
	if mount, ok := strings.CutPrefix(flag, mountFlag); ok {
		return mountFlag + s.canonicalMount(mount, numbers)
	}
	return flag
}

func (s step) canonicalMount(mount string, numbers stageNumbers) string {
	options := strings.Split(mount, ",")
	for i, option := range options {
		if from, ok := strings.CutPrefix(option, "from="); ok && s.stages[from] != nil {
			options[i] = "from=" + numbers.label(s.stages[from])
		}
	}
	return strings.Join(options, ",")
}
