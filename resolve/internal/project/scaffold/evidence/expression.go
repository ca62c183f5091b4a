package evidence

import (
	"maps"
	"regexp"
	"strconv"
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

// evaluate knows paths and texts in quotes, with ==, !=, && and || between them. It knows no function.
func (s scope) evaluate(expression string) string {
	var value string
	for choice := range strings.SplitSeq(expression, "||") {
		for condition := range strings.SplitSeq(choice, "&&") {
			if value = s.compare(condition); !isTrue(value) || !IsKnown(value) {
				break
			}
		}
		if isTrue(value) {
			break
		}
	}
	return value
}

func isTrue(value string) bool {
	return value != "" && value != "false"
}

func (s scope) compare(expression string) string {
	for operator, whenEqual := range map[string]bool{"==": true, "!=": false} {
		left, right, found := strings.Cut(expression, operator)
		if !found {
			continue
		}
		a, b := s.operand(left), s.operand(right)
		if !IsKnown(a + b) {
			return Unknown
		}
		return strconv.FormatBool(strings.EqualFold(a, b) == whenEqual)
	}
	return s.operand(expression)
}

func (s scope) operand(text string) string {
	text = strings.TrimSpace(text)
	if strings.Count(text, "'") == 2 && strings.HasPrefix(text, "'") && strings.HasSuffix(text, "'") {
		return strings.Trim(text, "'")
	}
	if text == "true" || text == "false" {
		return text
	}
	if value, known := s[strings.Replace(text, "github.event.inputs.", "inputs.", 1)]; known {
		return value
	}
	return Unknown
}
