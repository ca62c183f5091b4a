package hashing

import (
	"bufio"
	"encoding/hex"
	"io"
	"strconv"

	"github.com/imgkey/imgkey/dockerctx"
)

// header starts the hashed text. Changing the text in any way rebuilds every user's images.
const header = "imgkey/v1\n"

// textBufferSize holds several hundred lines, which are hashed in one call.
const textBufferSize = 64 << 10

// Label says what a record holds.
type Label string

// The labels. A platform opens a section; docs/how-it-works/keys.md says what each record holds.
const (
	Platform    Label = "platform"
	Target      Label = "target"
	Directive   Label = "directive"
	Instruction Label = "dockerfile"
	Arg         Label = "arg"
	Base        Label = "base"
	Source      Label = "source"
	Parent      Label = "parent"
	Script      Label = "script"
	Env         Label = "env"
	File        Label = "file"
	Input       Label = "input"
)

// Record is one line of the hashed text, or one line for each of Files.
type Record struct {
	Label Label
	Words []string
	Files []dockerctx.File // with their digests
}

// Inputs is the list of records that a key is the hash of.
type Inputs []Record

// Add appends a record of words.
func (in *Inputs) Add(label Label, words ...string) {
	*in = append(*in, Record{Label: label, Words: words})
}

// AddFiles appends a record of the files of a context, if there are any.
func (in *Inputs) AddFiles(label Label, context string, files []dockerctx.File) {
	if len(files) == 0 {
		return
	}
	*in = append(*in, Record{Label: label, Words: []string{context}, Files: files})
}

// WriteText writes the canonical text, which the key is the hash of.
func (in Inputs) WriteText(w io.Writer) error {
	// A bufio.Writer keeps its first error, and Flush returns it.
	out := bufio.NewWriterSize(w, textBufferSize)
	_, _ = out.WriteString(header)
	for _, record := range in {
		record.write(out)
	}
	return out.Flush()
}

// write leaves any error in out.
func (r Record) write(out *bufio.Writer) {
	prefix := []byte(r.Label)
	for _, word := range r.Words {
		prefix = appendWord(prefix, word)
	}
	if r.Files == nil {
		_, _ = out.Write(append(prefix, '\n'))
		return
	}
	for i := range r.Files {
		// Building the line in the writer's own buffer saves an allocation for each file.
		line := append(out.AvailableBuffer(), prefix...)
		line = appendFile(line, &r.Files[i])
		line = append(line, '\n')
		_, _ = out.Write(line)
	}
}

// appendFile appends a file's path and kind, its digest or the target of its link, and a mode that was set on purpose.
func appendFile(line []byte, file *dockerctx.File) []byte {
	line = appendWord(line, file.Path)
	line = appendWord(line, string(file.Kind))
	switch {
	case file.Kind == dockerctx.Link:
		line = appendWord(line, file.Target)
	case file.HasContent():
		line = append(line, " "+digestPrefix...)
		line = hex.AppendEncode(line, file.Digest[:])
	}
	if file.Mode != 0 {
		line = appendWord(line, file.Mode.String())
	}
	return line
}

// appendWord appends a space and a word, which is quoted unless it is plain.
func appendWord(line []byte, word string) []byte {
	line = append(line, ' ')
	if isPlain(word) {
		return append(line, word...)
	}
	// Quote in ASCII, because which other characters are printable changes with Go's Unicode tables.
	return strconv.AppendQuoteToASCII(line, word)
}

// isPlain reports whether a word is printable ASCII with no space, quote or backslash, and is not empty.
func isPlain(word string) bool {
	for i := range len(word) {
		c := word[i]
		if c <= ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return word != ""
}
