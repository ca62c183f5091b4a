// Package hashing turns what a build reads into its key, and tells how two keys' inputs differ.
// It needs no network, engine or clock, and knows nothing of where images are kept.
package hashing

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// header starts the hashed text. Changing the text in any way rebuilds every user's images.
const header = "imgkey/v1\n"

// Key identifies an image by its inputs: "sha256:" and 64 hex digits. It is not the digest of any image.
type Key string

// Hex returns the key's digits.
func (k Key) Hex() string { return strings.TrimPrefix(string(k), "sha256:") }

// Short returns the 40 digits that go into a tag.
func (k Key) Short() string { return k.Hex()[:min(40, len(k.Hex()))] }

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

// AddFiles appends the files of a context.
func (in *Inputs) AddFiles(label Label, context string, files []dockerctx.File) {
	if len(files) > 0 {
		*in = append(*in, Record{Label: label, Words: []string{context}, Files: files})
	}
}

// Key hashes the canonical text.
func (in Inputs) Key() Key {
	hash := sha256.New()
	_ = in.WriteText(hash) // A hash takes all that it is given.
	return Key("sha256:" + hex.EncodeToString(hash.Sum(nil)))
}

// WriteText writes the canonical text: a line a record, its words quoted where they are not plain.
func (in Inputs) WriteText(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.WriteString(header) // Flush reports any error.
	for _, record := range in {
		head := []byte(record.Label)
		for _, word := range record.Words {
			head = appendWord(head, word)
		}
		if record.Files == nil {
			_, _ = out.Write(append(head, '\n'))
		}
		for i := range record.Files {
			line := append(out.AvailableBuffer(), head...)
			_, _ = out.Write(append(appendFile(line, &record.Files[i]), '\n'))
		}
	}
	return out.Flush()
}

func appendFile(line []byte, file *dockerctx.File) []byte {
	line = appendWord(appendWord(line, file.Path), string(file.Kind))
	switch {
	case file.Kind == dockerctx.Link:
		return appendWord(line, file.Target)
	case file.HasContent():
		return hex.AppendEncode(append(line, " sha256:"...), file.Digest[:])
	}
	return line
}

// appendWord quotes in ASCII, since what counts as printable beyond it changes with Go's Unicode tables.
func appendWord(line []byte, word string) []byte {
	line = append(line, ' ')
	plain := word != ""
	for i := 0; plain && i < len(word); i++ {
		plain = word[i] > ' ' && word[i] <= '~' && word[i] != '"' && word[i] != '\\'
	}
	if plain {
		return append(line, word...)
	}
	return strconv.AppendQuoteToASCII(line, word)
}

// Text returns the digest of a value that must not be shown, such as an environment variable's.
func Text(value string) string {
	sum := sha256.Sum256([]byte(value))
	return "sha256:" + hex.EncodeToString(sum[:])
}
