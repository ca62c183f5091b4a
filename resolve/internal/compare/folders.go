package compare

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// folderDepth is enough to tell /opt/conda/lib from /opt/conda/bin.
const folderDepth = 3

// Folder counts the files that differ in a folder. At folderDepth, that includes all files below it.
type Folder struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Changed int    `json:"changed"`
	Growth  int64  `json:"growth"` // in bytes
}

// changesByFolder sums up the files that differ. The folder that grows or shrinks most comes first.
func changesByFolder(before, after listing) []Folder {
	isFolder := parentsIn(before, after)
	totals := folderTotals{}
	for name, file := range after {
		old, existed := before[name]
		if isFolder[name] || old.signature == file.signature {
			continue
		}
		folder := totals.of(name)
		if existed {
			folder.Changed++
		} else {
			folder.Added++
		}
		folder.Growth += file.size - old.size
	}
	for name, old := range before {
		if _, stays := after[name]; stays || isFolder[name] {
			continue
		}
		folder := totals.of(name)
		folder.Removed++
		folder.Growth -= old.size
	}
	return totals.sorted()
}

// parentsIn returns the paths that have something below them. A listing does not record a file's type,
// so an empty folder counts as a file.
func parentsIn(listings ...listing) map[string]bool {
	parents := map[string]bool{}
	for _, files := range listings {
		for name := range files {
			parents[path.Dir(name)] = true
		}
	}
	return parents
}

// folderTotals holds the counts so far, by the folder's path.
type folderTotals map[string]*Folder

// of returns the folder in which a file is counted.
func (t folderTotals) of(file string) *Folder {
	parts := strings.Split(path.Dir(file), "/")
	parts = parts[:min(len(parts), folderDepth)]
	dir := path.Join("/", path.Join(parts...))
	if t[dir] == nil {
		t[dir] = &Folder{Path: dir}
	}
	return t[dir]
}

func (t folderTotals) sorted() []Folder {
	folders := []Folder{} // Its JSON must be a list, and not null.
	for _, folder := range t {
		folders = append(folders, *folder)
	}
	slices.SortFunc(folders, func(a, b Folder) int {
		return cmp.Or(
			cmp.Compare(abs(b.Growth), abs(a.Growth)),
			cmp.Compare(a.Path, b.Path),
		)
	})
	return folders
}

func abs(n int64) int64 {
	return max(n, -n)
}
