package hashing

import "strings"

const (
	// maxSummaryFiles keeps a manifest to some tens of kilobytes; registries accept 4 MB.
	maxSummaryFiles = 300
	// maxSummaryDepth is deeper than the folders of any ordinary project.
	maxSummaryDepth = 32
)

// summaryDepth returns how many levels of folders a summary has room to tell apart.
// It tries only powers of two, because each try reads the list of files.
func (in Inputs) summaryDepth() int {
	depth := 1
	for depth < maxSummaryDepth && in.fitsAt(2*depth) {
		depth *= 2
	}
	if !in.fitsAt(depth) {
		return 0
	}
	return depth
}

// fitsAt reports whether the files, rolled up at this depth, have at most maxSummaryFiles names.
func (in Inputs) fitsAt(depth int) bool {
	names := map[string]bool{}
	for _, record := range in {
		for _, file := range record.Files {
			names[rollUp(record.fileName(file), depth)] = true
			if len(names) > maxSummaryFiles {
				return false
			}
		}
	}
	return true
}

// rollUp cuts "LABEL PATH" after depth folders. At depth 1, "file a/b/c" becomes "file a/".
func rollUp(name string, depth int) string {
	label, path, _ := strings.Cut(name, " ")
	if depth == 0 {
		return label + " ./"
	}
	parts := strings.SplitAfterN(path, "/", depth+1)
	if len(parts) <= depth {
		return name
	}
	return label + " " + strings.Join(parts[:depth], "")
}
