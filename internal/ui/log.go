// Package ui writes what a person watches on standard error: reasons, build logs and progress.
package ui

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Level is how much a Log says.
type Level int

// The levels. Warnings appear at all of them.
const (
	Quiet Level = iota - 1
	Normal
	Verbose
)

// Log is safe for concurrent use.
type Log struct {
	mu       sync.Mutex
	out      io.Writer
	level    Level
	terminal bool
	actions  bool
}

// New returns a log that writes to out, which may be nil.
func New(out io.Writer, level Level) *Log {
	if out == nil {
		out = io.Discard
	}
	file, isFile := out.(*os.File)
	return &Log{
		out: out, level: level,
		terminal: isFile && term.IsTerminal(int(file.Fd())),
		actions:  os.Getenv("GITHUB_ACTIONS") == "true",
	}
}

// Warnf says something that the user should know even when all goes well.
func (l *Log) Warnf(format string, args ...any) { l.say(Quiet, "warning: "+format, args) }

// Errorf says why the command failed.
func (l *Log) Errorf(format string, args ...any) { l.say(Quiet, format, args) }

// Infof says what is happening and why.
func (l *Log) Infof(format string, args ...any) { l.say(Normal, format, args) }

// Debugf gives detail for --verbose.
func (l *Log) Debugf(format string, args ...any) { l.say(Verbose, format, args) }

// say prefixes every line, so that no text of the user's can start one and pass for a CI command.
func (l *Log) say(level Level, format string, args []any) {
	if l.level >= level {
		var text strings.Builder
		for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
			text.WriteString(Escape("imgkey: "+line) + "\n")
		}
		l.write(text.String())
	}
}

func (l *Log) write(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.out, text) // There is nowhere to report a log that cannot be written.
}

// BuildLog streams the output of one build.
type BuildLog struct {
	log     *Log
	prefix  string
	partial []byte
	held    []string // the latest lines, while the log is quiet
	footer  string
}

// heldLines is how much of a failed build a quiet log shows.
const heldLines = 50

// Build starts the log of a build. One that runs alone is folded under GitHub Actions;
// the lines of one that does not carry its name.
func (l *Log) Build(name string, alone bool) *BuildLog {
	b := &BuildLog{log: l}
	switch {
	case !alone:
		b.prefix = "[" + name + "] "
	case l.actions && l.level > Quiet:
		token := rand.Text()
		l.write(fmt.Sprintf("::group::Build %s\n::stop-commands::%s\n", Escape(name), token))
		b.footer = fmt.Sprintf("::%s::\n::endgroup::\n", token)
	}
	return b
}

// Write passes on whole lines. It is not safe for concurrent use.
func (b *BuildLog) Write(p []byte) (int, error) {
	b.partial = append(b.partial, p...)
	for {
		end := bytes.IndexAny(b.partial, "\r\n")
		if end < 0 {
			return len(p), nil
		}
		b.line(string(b.partial[:end+1]))
		b.partial = b.partial[end+1:]
	}
}

func (b *BuildLog) line(text string) {
	if b.prefix != "" {
		text = strings.ReplaceAll(text, "##[", `#\x23[`) // A runner obeys this form anywhere in a line.
	}
	if b.log.level > Quiet {
		b.log.write(b.prefix + text)
	} else {
		b.held = append(b.held[max(0, len(b.held)+1-heldLines):], text)
	}
}

// End closes the log. A quiet one shows the end of a build that failed.
func (b *BuildLog) End(failed bool) {
	if len(b.partial) > 0 {
		b.line(string(b.partial) + "\n")
	}
	if failed && len(b.held) > 0 {
		b.log.Errorf("%s", strings.TrimSpace(strings.Join(b.held, "")))
	}
	b.log.write(b.footer)
}
