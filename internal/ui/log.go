// Package ui writes what a person watches on standard error: reasons, build logs and progress.
package ui

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Level is how much a Log says.
type Level int

// The levels. Warnings and errors appear at all of them.
const (
	Quiet Level = iota - 1
	Normal
	Verbose
)

// Log writes messages for the user. It is safe for concurrent use.
type Log struct {
	level      Level
	isTerminal bool
	inActions  bool // running under GitHub Actions

	mu  sync.Mutex
	out io.Writer
}

// New returns a log that writes to out, which may be nil.
func New(out io.Writer, level Level) *Log {
	if out == nil {
		out = io.Discard
	}
	return &Log{
		level:      level,
		isTerminal: isTerminal(out),
		inActions:  os.Getenv("GITHUB_ACTIONS") == "true",
		out:        out,
	}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Errorf says why the command failed.
func (l *Log) Errorf(format string, args ...any) {
	l.print(Quiet, format, args)
}

// Warnf says something that the user should know even when all goes well.
func (l *Log) Warnf(format string, args ...any) {
	l.print(Quiet, "warning: "+format, args)
}

// Infof says what is happening and why.
func (l *Log) Infof(format string, args ...any) {
	l.print(Normal, format, args)
}

// Debugf gives detail for --verbose.
func (l *Log) Debugf(format string, args ...any) {
	l.print(Verbose, format, args)
}

// print writes a message if the log's level allows it.
// Every line gets a prefix, so that a CI runner cannot take a user's text for a command.
func (l *Log) print(level Level, format string, args []any) {
	if l.level < level {
		return
	}
	message := fmt.Sprintf(format, args...)
	var text strings.Builder
	for line := range strings.SplitSeq(message, "\n") {
		text.WriteString(Escape("imgkey: " + line))
		text.WriteByte('\n')
	}
	l.write(text.String())
}

func (l *Log) write(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.out, text) // There is nowhere to report a log that cannot be written.
}
