package dockerctx

import (
	"bytes"
	"slices"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
)

// lfsPointerPrefix starts the blob that stands in for a file in Git LFS.
const lfsPointerPrefix = "version https://git-lfs.github.com/spec/"

// convertingAttributes are the words of a .gitattributes by which a checked-out file can differ from its blob.
var convertingAttributes = []string{"eol=crlf", "ident", "filter=", "working-tree-encoding"}

// checkOut returns the content that a checkout would write for the blob at name.
func (c *Commit) checkOut(name string, blob []byte) ([]byte, error) {
	converts, err := c.mayConvert(name)
	if err != nil {
		return nil, err
	}
	if !converts {
		return blob, nil
	}
	converter, err := c.startConverter()
	if err != nil {
		return nil, err
	}
	content, err := converter.Convert(name, blob)
	// If Git LFS lacks the content, its filter either fails or leaves the pointer as it is.
	if isLFSPointer(blob) && (err != nil || isLFSPointer(content)) {
		return nil, fault.Invalid("%s is in Git LFS, and its content at %.12s is not here: "+
			"run `git lfs fetch`, or check the commit out", name, c.id)
	}
	return content, err
}

// mayConvert is a quick test that saves most repositories from starting a converter.
func (c *Commit) mayConvert(name string) (bool, error) {
	converts := c.history.convertsLineEnds()
	// Look up every .gitattributes even once the answer is known, so that SameAs compares them all.
	for _, dir := range parentDirs(name) {
		entry, err := c.lookUp(query{path: join(dir, ".gitattributes"), withContent: true})
		if err != nil {
			continue // This folder has none.
		}
		attributes, err := c.history.objects.Blob(entry.ID)
		if err != nil {
			return false, err
		}
		if mentionsConversion(attributes) {
			converts = true
		}
	}
	return converts, nil
}

// startConverter returns the commit's converter, and starts it on the first call.
func (c *Commit) startConverter() (*git.Converter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.converter != nil {
		return c.converter, nil
	}
	converter, err := c.history.newConverter(c.id)
	if err != nil {
		return nil, err
	}
	c.converter = converter
	return converter, nil
}

func mentionsConversion(attributes []byte) bool {
	return slices.ContainsFunc(convertingAttributes, func(word string) bool {
		return bytes.Contains(attributes, []byte(word))
	})
}

func isLFSPointer(content []byte) bool {
	return bytes.HasPrefix(content, []byte(lfsPointerPrefix))
}
