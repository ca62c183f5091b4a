package dockerctx

import (
	"strconv"
	"strings"
)

// canonicalize writes the reached stages in a form that holds all that the builder acts on, and no more.
// Stages lose their names and are numbered in order, so that neither a rename nor an unreached stage shows.
func (a *analyzer) canonicalize(target *stage) {
	numbers := map[*stage]int{}
	for _, s := range a.file.stages {
		if s.reached {
			numbers[s] = len(numbers)
		}
	}
	label := func(s *stage) string { return "stage#" + strconv.Itoa(numbers[s]) }
	for _, s := range a.file.stages {
		if !s.reached {
			continue
		}
		base := s.base
		if s.parent != nil {
			base = label(s.parent)
		}
		a.Instructions = append(a.Instructions, append(append(Words{"FROM"}, s.from.Flags...), base))
		for _, step := range s.steps {
			a.Instructions = append(a.Instructions, step.words(label))
		}
	}
	a.Target = numbers[target]
}

func (s step) words(label func(*stage) string) Words {
	node := s.node
	words := Words{strings.ToUpper(node.Value)}
	for _, flag := range node.Flags {
		words = append(words, s.relabel(flag, label))
	}
	// The separator tells the two forms apart, and keeps an argument from passing for a flag.
	if node.Attributes["json"] {
		words = append(words, "[]")
	} else {
		words = append(words, "--")
	}
	if words[0] == "ONBUILD" {
		words = append(words, strings.TrimSpace(node.Original)[len("ONBUILD"):])
	} else {
		for next := node.Next; next != nil; next = next.Next {
			words = append(words, next.Value)
		}
	}
	for _, heredoc := range node.Heredocs {
		words = append(words, "<<", heredoc.Content)
	}
	return words
}

// relabel replaces a stage's name or number in --from=X and --mount=…,from=X.
func (s step) relabel(flag string, label func(*stage) string) string {
	name, value, _ := strings.Cut(flag, "=")
	if other := s.stages[value]; name == "--from" && other != nil {
		return "--from=" + label(other)
	}
	if name != "--mount" {
		return flag
	}
	fields := strings.Split(value, ",")
	for i, field := range fields {
		if from, ok := strings.CutPrefix(field, "from="); ok && s.stages[from] != nil {
			fields[i] = "from=" + label(s.stages[from])
		}
	}
	return "--mount=" + strings.Join(fields, ",")
}
