package evidence

import (
	"maps"
	"regexp"
	"strings"
)

// scope holds the known values of a workflow's expressions, by their paths such as matrix.python.
type scope map[string]string

// plus returns the scope with more values, each under a prefix.
func (s scope) plus(prefix string, values map[string]string) scope {
	more := scope{}
	maps.Copy(more, s)
	for name, value := range values {
		more[prefix+name] = value
	}
	return more
}

// below returns the values that have a prefix, without it.
func (s scope) below(prefix string) map[string]string {
	values := map[string]string{}
	for path, value := range s {
		if name, ok := strings.CutPrefix(path, prefix); ok {
			values[name] = value
		}
	}
	return values
}

func (s scope) has(values scope) bool {
	for name, value := range values {
		if s[name] != value {
			return false
		}
	}
	return true
}

func (s scope) agreesWith(values scope) bool {
	for name, value := range values {
		if own, set := s[name]; set && own != value {
			return false
		}
	}
	return true
}

// expand fills in each ${{ expression }} of a text.
func (s scope) expand(text string) string {
	if !strings.Contains(text, "${{") {
		return text
	}
	return regexp.MustCompile(`(?s)\$\{\{.*?}}`).ReplaceAllStringFunc(text, func(expression string) string {
		return s.evaluate(expression[len("${{") : len(expression)-len("}}")])
	})
}

func (s scope) expandAll(texts map[string]string) map[string]string {
	expanded := map[string]string{}
	for name, text := range texts {
		expanded[name] = s.expand(text)
	}
	return expanded
}

// evaluate knows paths, texts in quotes, and || between those.
func (s scope) evaluate(expression string) string {
	for choice := range strings.SplitSeq(expression, "||") {
		choice = strings.TrimSpace(choice)
		value, known := s[strings.Replace(choice, "github.event.inputs.", "inputs.", 1)]
		if strings.Count(choice, "'") == 2 && strings.HasPrefix(choice, "'") && strings.HasSuffix(choice, "'") {
			value = strings.Trim(choice, "'")
			known = true
		}
		if !known {
			return Unknown
		}
		if value != "" {
			return value
		}
	}
	return ""
}
