package maker

import (
	"bytes"
	"regexp"
	"sync"
)

// complaints keeps the lines of a script's output which say that a file does not exist. It leaves out the output of
// BuildKit's steps, which is about the image's files.
type complaints struct {
	partial []byte
	lines   []string
}

const (
	mostComplaints = 100
	longestLine    = 4096
)

var (
	saysAbsent = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)no such file|not found|not exist|(cannot|can't) (find|open)|ENOENT`)
	})
	ofStep = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(#\d+ )?\d+\.\d+ `) })
)

func (c *complaints) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(c.partial) < longestLine {
			c.partial = append(c.partial, piece...)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		if len(c.lines) < mostComplaints && saysAbsent().Match(c.partial) && !ofStep().Match(c.partial) {
			c.lines = append(c.lines, string(c.partial))
		}
		c.partial = c.partial[:0]
	}
	return len(p), nil
}
