package maker

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/dockerctx"
)

// tripwires are links to nowhere, each in the place of a file or a folder that a script's copy lacks. To the script
// they are absent. But looking for one changes its access time, which shows what a script wanted even if it says
// nothing and goes on without. A file system that keeps no such times leaves only the script's own complaints.
type tripwires map[string]unix.Timespec // by the path in the checkout

const nowhere = "/nonexistent/not-among-the-inputs"

// layTripwires takes the tracked files that are left out.
func (c *scriptCopy) layTripwires(leftOut []string) (tripwires, error) {
	laid := tripwires{}
	for _, path := range leftOut {
		for !c.staged[filepath.Dir(path)] {
			path = filepath.Dir(path)
		}
		// git looks for its own files unasked.
		if _, done := laid[path]; done || strings.HasPrefix(filepath.Base(path), ".git") {
			continue
		}
		link := filepath.Join(c.root, path)
		if err := os.Symlink(nowhere, link); err != nil {
			return nil, err
		}
		longAgo := unix.NsecToTimespec(dockerctx.StagedTime.UnixNano())
		times := []unix.Timespec{longAgo, longAgo}
		if err := unix.UtimesNanoAt(unix.AT_FDCWD, link, times, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return nil, err
		}
		laid[path] = longAgo
	}
	return laid, nil
}

// covers reports whether a path of the checkout is a tripwire, or lies below one.
func (t tripwires) covers(path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, laid := t[path]; laid {
			return true
		}
	}
	return false
}

// wanted returns the files of the checkout that the script has looked for in vain, as paths of the config.
func (c *scriptCopy) wanted(complaints []string) []string {
	var paths []string
	for _, line := range complaints {
		paths = append(paths, c.namedIn(line)...)
	}
	for path, laid := range c.missing {
		var now unix.Stat_t
		if unix.Lstat(filepath.Join(c.root, path), &now) != nil {
			continue // The script has removed it.
		}
		tripped := now.Mode&unix.S_IFMT == unix.S_IFLNK && now.Atim != laid
		named := slices.ContainsFunc(paths, func(known string) bool { return strings.HasPrefix(known, path+"/") })
		if tripped && !named {
			paths = append(paths, path)
		}
	}
	for i, path := range paths {
		paths[i], _ = filepath.Rel(c.original(c.Root), path) // Both are absolute.
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

var pathLike = regexp.MustCompile(`[\w.@+/-]+`)

// namedIn returns the files that a line names, which the checkout has and the copy lacks.
func (c *scriptCopy) namedIn(line string) []string {
	var paths []string
	for _, word := range pathLike.FindAllString(line, -1) {
		candidates := []string{filepath.Join(c.original(c.Folder), word), filepath.Join(c.original(c.Root), word)}
		if rest, inCopy := strings.CutPrefix(word, c.root); inCopy {
			candidates = []string{filepath.Clean(rest)}
		} else if filepath.IsAbs(word) || !strings.ContainsAny(word, "./") {
			continue // It is outside the project, or may be a plain word.
		}
		for _, path := range candidates {
			inTree, _ := filepath.Rel(c.Top, path) // Both are absolute.
			_, entry, err := dockerctx.Follow(c.Files.Tree, inTree)
			_, inCopy := os.Stat(filepath.Join(c.root, path))
			if err == nil && entry.Kind != dockerctx.Folder && inCopy != nil && !c.staged[path] {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
