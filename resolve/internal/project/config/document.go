package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

// Limits on a file with its aliases expanded. A config of a thousand images has a fifth as many values.
const (
	maxValues = 200_000
	maxDepth  = 32
)

// decodeFile reads a file of one YAML document into the value that into points to. An empty file leaves that as it is.
func decodeFile(name string, text []byte, into any) error {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	var document yaml.Node
	err := documents.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return syntaxError(name, text, err)
	}
	if hasAnotherDocument(documents) {
		return fault.Invalid("%s holds more than one YAML document: remove the second ---", name)
	}
	budget := maxValues
	if !withinLimits(&document, &budget, maxDepth) {
		return fault.Invalid("%s expands to over %d values or %d levels: check its aliases", name, maxValues, maxDepth)
	}
	return decoder{file: name}.decode(document.Content[0], into)
}

// hasAnotherDocument reports whether more follows than a --- with nothing after it.
func hasAnotherDocument(documents *yaml.Decoder) bool {
	var next yaml.Node
	if err := documents.Decode(&next); err != nil {
		return !errors.Is(err, io.EOF)
	}
	return !isNull(next.Content[0])
}

// syntaxError rewords "yaml: line 3: PROBLEM" as "FILE:3: PROBLEM", and adds the likely cause.
func syntaxError(name string, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml:")
	message = strings.TrimPrefix(message, " line ")
	if cause := likelyCause(text, err); cause != "" {
		message += ": " + cause
	}
	return fault.Invalid("%s:%s", name, message)
}

// likelyCause names the mistakes that a reader of the line would not see.
func likelyCause(text []byte, err error) string {
	indentedWithTab := regexp.MustCompile(`(?m)^ *\t`)
	switch {
	case indentedWithTab.Match(text):
		return "indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "replace the no-break spaces with plain ones"
	case strings.Contains(err.Error(), "did not find expected key"):
		// The error has the line at which the block starts, not that of the mistake.
		return "check the indentation of the lines below that one"
	default:
		return ""
	}
}

// withinLimits reports whether node, with its aliases expanded, is at most depth levels deep and has at most
// budget values. It subtracts those that it visits from the budget.
func withinLimits(node *yaml.Node, budget *int, depth int) bool {
	*budget--
	if *budget < 0 || depth == 0 {
		return false
	}
	if node.Alias != nil {
		return withinLimits(node.Alias, budget, depth-1)
	}
	for _, child := range node.Content {
		if !withinLimits(child, budget, depth-1) {
			return false
		}
	}
	return true
}
