package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

// Text is a scalar as it was spelled, so that 3.10 stays 3.10.
type Text struct {
	Value string
	Line  int // 0 if it does not come from a file
	file  string
}

// With returns another value, whose errors point at the same line.
func (t Text) With(value string) Text {
	t.Value = value
	return t
}

// Literal returns a text that renders as value, even if that looks like a template.
func Literal(value string) Text {
	return Text{Value: strings.ReplaceAll(value, "{{", `{{"{{"}}`)}
}

func (d decoder) textOf(node *yaml.Node) Text {
	return Text{Value: node.Value, Line: node.Line, file: d.file}
}

func (t *Text) decodeYAML(d decoder, node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return d.errorf(node, "a single value belongs here; one that starts with {{ or [ needs quotes")
	}
	*t = d.textOf(node)
	return nil
}

// Errorf returns an error that points at the text's line.
func (t Text) Errorf(format string, args ...any) error {
	if t.Line == 0 {
		return fault.Invalid(format, args...)
	}
	return fault.Invalid("%s:%d: %w", t.file, t.Line, fmt.Errorf(format, args...))
}

// invalid returns the error for a setting whose text is not what it takes.
func (t Text) invalid(name, expected string) error {
	return t.Errorf("%s is %q: it takes %s", name, t.Value, expected)
}

// Switch reads true or false, or false for no text.
func (t Text) Switch(name string) (bool, error) {
	switch strings.ToLower(t.Value) {
	case "true":
		return true, nil
	case "false", "":
		return false, nil
	default:
		return false, t.invalid(name, "true or false")
	}
}

// Count reads a positive whole number, or 0 for no text.
func (t Text) Count(name string) (int, error) {
	if t.Value == "" {
		return 0, nil
	}
	count, err := strconv.Atoi(t.Value)
	if err != nil || count < 1 {
		return 0, t.invalid(name, "a whole number from 1 up")
	}
	return count, nil
}

// Size reads a number of bytes such as 100GB or 1.5GiB, or 0 for no text.
func (t Text) Size(name string) (int64, error) {
	if t.Value == "" {
		return 0, nil
	}
	size, err := parseSize(t.Value)
	if err != nil || size < 1 {
		return 0, t.invalid(name, "a size such as 500MB or 100GB")
	}
	return size, nil
}

// parseSize counts in powers of 1024 for a unit such as GiB, and of 1000 for one such as GB.
func parseSize(text string) (int64, error) {
	if strings.Contains(strings.ToLower(text), "i") {
		return units.RAMInBytes(text)
	}
	return units.FromHumanSize(text)
}

// Age reads a duration such as 36h, 14d or 8w, or 0 for no text.
func (t Text) Age(name string) (time.Duration, error) {
	if t.Value == "" {
		return 0, nil
	}
	age, err := parseAge(t.Value)
	if err != nil || age <= 0 {
		return 0, t.invalid(name, "an age such as 36h, 14d or 8w")
	}
	return age, nil
}

// parseAge is time.ParseDuration with days and weeks.
func parseAge(text string) (time.Duration, error) {
	// Four digits of weeks still fit in a time.Duration.
	match := regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([dw])$`).FindStringSubmatch(text)
	if match == nil {
		return time.ParseDuration(text)
	}
	number, unit := match[1], match[2]
	asHours, err := time.ParseDuration(number + "h")
	if err != nil {
		return 0, err
	}
	if unit == "w" {
		return asHours * 24 * 7, nil
	}
	return asHours * 24, nil
}
