// Package evidence finds how a repository builds its Dockerfiles: in its workflows, scripts, Makefiles and prose.
// It runs nothing, so some of what it finds is partly unknown.
package evidence

import (
	"bytes"
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Unknown stands in a value for a part that only a run would tell.
const Unknown = "\uE000"

// maxFileSize passes over data. No workflow or script comes near it.
const maxFileSize = 1 << 20

// IsKnown reports whether all of a value is known.
func IsKnown(value string) bool {
	return !strings.Contains(value, Unknown)
}

// Kind is the sort of file that tells of a build. The lower ones are more to be believed.
type Kind int

// The kinds.
const (
	Workflow Kind = iota
	Script
	Prose // a README, or a comment
)

// Build is one build that a file tells of. Its paths start at the repository's root.
type Build struct {
	Flags
	Kind  Kind
	Where string // the file
}

// finder collects the builds of one repository.
type finder struct {
	root        fs.FS
	dockerfiles []string
	builds      []Build
}

// Find returns the builds of some Dockerfiles that a repository's files tell of, the most believable first.
func Find(root fs.FS, files, dockerfiles []string) []Build {
	f := &finder{root: root, dockerfiles: dockerfiles}
	for _, name := range files {
		base := path.Base(name)
		switch extension := path.Ext(name); {
		case path.Dir(name) == ".github/workflows":
			f.readWorkflow(name)
		case extension == ".sh" || extension == ".bash":
			f.readScript(name)
		case base == "Makefile" || base == "GNUmakefile" || extension == ".mk":
			f.readMakefile(name)
		case strings.HasSuffix(base, "-ci.yml") || name == ".circleci/config.yml" || base == "Jenkinsfile":
			f.readLines(name, Script)
		case extension == ".md" || extension == ".rst" || slices.Contains(dockerfiles, name):
			f.readLines(name, Prose)
		}
	}
	slices.SortStableFunc(f.builds, func(a, b Build) int { return cmp.Compare(a.Kind, b.Kind) })
	return f.builds
}

// read returns a file as text, or "".
func (f *finder) read(name string) string {
	if info, err := fs.Stat(f.root, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return ""
	}
	content, _ := fs.ReadFile(f.root, name) // What cannot be read tells nothing.
	return strings.ReplaceAll(string(bytes.TrimPrefix(content, []byte("\ufeff"))), "\r\n", "\n")
}

// place is where a command stands.
type place struct {
	kind Kind
	file string
	// dirs are the folders in which it may run, the likeliest first.
	dirs []string
}

// add records a build, in the first of the folders from which its paths lead to one of the Dockerfiles.
func (f *finder) add(at place, flags Flags) {
	if flags.Context == "" || !IsKnown(flags.Context) {
		return
	}
	for _, dir := range at.dirs {
		placed := flags.From(func(name string) string { return join(dir, name) })
		placed.Dockerfile = cmp.Or(placed.Dockerfile, path.Join(placed.Context, "Dockerfile"))
		info, err := fs.Stat(f.root, placed.Context)
		if err == nil && info.IsDir() && slices.Contains(f.dockerfiles, placed.Dockerfile) {
			f.builds = append(f.builds, Build{Flags: placed, Kind: at.kind, Where: at.file})
			return
		}
	}
}

// join follows a path from a folder. An absolute one starts at the repository's root.
func join(dir, name string) string {
	if rest, absolute := strings.CutPrefix(name, "/"); absolute {
		return path.Join(".", rest)
	}
	return path.Join(dir, name)
}
