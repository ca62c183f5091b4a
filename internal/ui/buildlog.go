package ui

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
)

// tailLines is how much of a failed build a quiet log shows.
const tailLines = 50

// BuildLog streams the output of one build. It is not safe for concurrent use.
type BuildLog struct {
	log     *Log
	prefix  string   // starts every line
	footer  string   // closes the group under GitHub Actions
	partial []byte   // a line whose end has not come yet
	tail    []string // the latest lines, kept only when the log is quiet
}

// Build starts the log of a build. If the build runs alone, GitHub Actions folds its output into a group.
// If not, each line starts with its name.
func (l *Log) Build(name string, alone bool) *BuildLog {
	b := &BuildLog{log: l}
	switch {
	case !alone:
		b.prefix = "[" + name + "] "
	case l.inActions && l.level > Quiet:
		// The runner ignores commands in the build's output until it sees the token again.
		token := rand.Text()
		l.write(fmt.Sprintf("::group::Build %s\n::stop-commands::%s\n", Escape(name), token))
		b.footer = fmt.Sprintf("::%s::\n::endgroup::\n", token)
	}
	return b
}

// Write passes on whole lines, so that those of concurrent builds do not mix.
func (b *BuildLog) Write(p []byte) (int, error) {
	b.partial = append(b.partial, p...)
	for {
		end := bytes.IndexAny(b.partial, "\r\n")
		if end < 0 {
			return len(p), nil
		}
		b.writeLine(string(b.partial[:end+1]))
		b.partial = b.partial[end+1:]
	}
}

func (b *BuildLog) writeLine(line string) {
	if b.prefix != "" {
		// A prefix is no protection against this form of command, which a runner obeys anywhere in a line.
		line = strings.ReplaceAll(line, "##[", `#\x23[`)
	}
	if b.log.level > Quiet {
		b.log.write(b.prefix + line)
		return
	}
	b.tail = append(b.tail, line)
	if len(b.tail) > tailLines {
		b.tail = b.tail[1:]
	}
}

// End closes the log. If the build failed, a quiet log shows its last lines.
func (b *BuildLog) End(failed bool) {
	if len(b.partial) > 0 {
		b.writeLine(string(b.partial) + "\n")
	}
	if failed && len(b.tail) > 0 {
		b.log.Errorf("%s", strings.TrimSpace(strings.Join(b.tail, "")))
	}
	b.log.write(b.footer)
}
