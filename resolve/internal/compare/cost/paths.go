package cost

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

const (
	// A folder is listed if it holds this share of the image.
	listedShare = 0.03
	// An unread file or folder is listed if it holds this share.
	unreadShare = 0.01
)

// cacheFolders are how the paths of package managers' caches end.
var cacheFolders = []string{
	"/var/cache/apt", "/var/lib/apt/lists", "/var/cache/dnf", "/var/cache/yum", "/var/cache/apk",
	"/.cache/pip", "/.cache/uv", "/.cache/go-build", "/.cache/yarn", "/.npm/_cacache", "/.cargo/registry/cache",
	"conda/pkgs", "conda3/pkgs", "mamba/pkgs", "forge/pkgs", "forge3/pkgs",
}

// Path is a folder or a file, with its size.
type Path struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Rest means that the size leaves out the folders below it that are listed too.
	Rest bool `json:"rest,omitempty"`
}

// Total adds up sizes.
func Total(paths []Path) int64 {
	var total int64
	for _, p := range paths {
		total += p.Size
	}
	return total
}

func largestFirst(paths []Path) []Path {
	slices.SortFunc(paths, func(a, b Path) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Path, b.Path))
	})
	return paths
}

// largestFolders divides all files among the deepest folders that are large enough to list.
func largestFolders(files []compare.File) []Path {
	sizes := map[string]int64{}
	var total int64
	for _, file := range files {
		total += file.Size
		folder := path.Dir("/" + file.Names[0])
		sizes[folder] += file.Size
		for ; folder != "/"; folder = path.Dir(folder) {
			sizes[path.Dir(folder)] += 0 // It may hold no file of its own.
		}
	}
	folders := slices.Sorted(maps.Keys(sizes))

	listed := []Path{}
	hasListed := map[string]bool{}
	for _, folder := range slices.Backward(folders) { // Each comes before its parent.
		size := sizes[folder]
		isListed := size > 0 && (folder == "/" || float64(size) >= listedShare*float64(total))
		if isListed {
			listed = append(listed, Path{Path: folder, Size: size, Rest: hasListed[folder]})
		} else {
			sizes[path.Dir(folder)] += size
		}
		if isListed || hasListed[folder] {
			hasListed[path.Dir(folder)] = true
		}
	}
	return largestFirst(listed)
}

// packageCaches counts only the files that have no name outside a cache, since conda and uv install by hard links.
func packageCaches(files []compare.File) []Path {
	sizes := map[string]int64{}
	for _, file := range files {
		if !slices.ContainsFunc(file.Names, func(name string) bool { return cacheOf(name) == "" }) {
			sizes[cacheOf(file.Names[0])] += file.Size
		}
	}
	caches := []Path{}
	for folder, size := range sizes {
		caches = append(caches, Path{Path: folder, Size: size})
	}
	return largestFirst(caches)
}

// cacheOf returns the package cache that a file is in, or nothing.
func cacheOf(name string) string {
	name = "/" + name
	for _, ending := range cacheFolders {
		if at := strings.Index(name, ending+"/"); at >= 0 {
			return name[:at+len(ending)]
		}
	}
	return ""
}

// unreadPaths returns the large files and folders that no job has read, each as high in the tree as it can be.
func unreadPaths(files []compare.File, jobs []profile.Reads) []Path {
	unread := []Path{}
	if len(jobs) == 0 {
		return unread
	}
	touched := touchedPaths(files, jobs)
	sizes := map[string]int64{}
	var total int64
	for _, file := range files {
		total += file.Size
		name := file.Names[0]
		if touched[name] {
			continue
		}
		for !touched[path.Dir(name)] {
			name = path.Dir(name)
		}
		sizes[name] += file.Size
	}
	for name, size := range sizes {
		if float64(size) >= unreadShare*float64(total) {
			unread = append(unread, Path{Path: "/" + name, Size: size})
		}
	}
	return largestFirst(unread)
}

// touchedPaths returns every name of each file that was read, and all folders above those.
func touchedPaths(files []compare.File, jobs []profile.Reads) map[string]bool {
	read := map[string]bool{}
	for _, chunk := range slices.Concat(jobs...) {
		read[chunk.Path] = true
	}
	touched := map[string]bool{".": true}
	for _, file := range files {
		if !slices.ContainsFunc(file.Names, func(name string) bool { return read[name] }) {
			continue
		}
		for _, name := range file.Names {
			for ; !touched[name]; name = path.Dir(name) {
				touched[name] = true
			}
		}
	}
	return touched
}
