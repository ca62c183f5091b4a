package shellscan

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgkey/imgkey/dockerctx"
)

// maxPath keeps a long argument, which the kernel refuses to look up, from passing for an unreadable file.
const maxPath = 255

// resolve makes paths absolute against the working folder. One that starts with unknown text could be anywhere.
func (s *scanner) resolve(names values) values {
	var resolved []string
	for _, name := range names {
		for _, dir := range s.workDir {
			if path.IsAbs(name) {
				dir = "/"
			}
			switch {
			case !isKnown(dir) || strings.HasPrefix(name, anything):
				resolved = append(resolved, anything)
			case name != "":
				resolved = append(resolved, path.Join(dir, name))
			}
		}
	}
	return setOf(resolved)
}

// treePath returns an absolute path as a path of the tree, and whether that is in the project.
func (s *scanner) treePath(absolute string) (string, bool) {
	name := path.Join(".", absolute)
	_, inProject := dockerctx.Within(s.options.Root, name)
	return name, inProject
}

// entryAt returns the file that a path of the tree leads to, or the zero Entry if that cannot be found.
func (s *scanner) entryAt(name string) dockerctx.Entry {
	_, entry, err := dockerctx.Follow(s.options.Tree, name)
	if err != nil {
		return dockerctx.Entry{}
	}
	return entry
}

// readWord evaluates a word, and records the files that it may name.
func (s *scanner) readWord(word *syntax.Word) {
	s.read(word.Pos(), s.eval(word))
}

// read records the files of the project that a word may name, and returns them.
func (s *scanner) read(at syntax.Pos, word values) []string {
	var files []string
	for _, absolute := range s.resolve(pathsIn(word)) {
		for _, match := range s.glob(absolute) {
			if s.countsAsRead(at, match) {
				files = append(files, match)
			}
		}
	}
	if len(files) == 0 && word.mayContain(anything+"/") {
		s.warnf(at, "uses a path that only a run would tell; if it is in the project, list it under `inputs`")
	}
	s.findings.Reads = append(s.findings.Reads, files...)
	s.accessed = append(s.accessed, files...)
	return files
}

// pathsIn returns the parts of a word that may be paths: all of it, and what follows the = of an option.
func pathsIn(word values) values {
	paths := slices.Clone(word)
	for _, value := range word {
		// The file of docker's --secret id=…,src=… must stay out of the key.
		isSecret := strings.Contains(value, "src=") && strings.Contains(value, "id=")
		equals := strings.LastIndexByte(value, '=')
		if equals >= 0 && !isSecret {
			paths = append(paths, value[equals+1:])
		}
	}
	// On its own, the image's name would match every file of the working folder.
	return slices.DeleteFunc(paths, func(name string) bool { return name == imageName })
}

// glob returns the paths of the project that an absolute path, with its unknown parts, may mean.
func (s *scanner) glob(absolute string) []string {
	if absolute == anything {
		return nil
	}
	pattern, inProject := s.treePath(values{absolute}.globs()[0])
	if !inProject {
		return nil
	}
	matches, err := dockerctx.Glob(s.options.Tree, pattern)
	if errors.Is(err, dockerctx.ErrSubmodule) {
		s.err = err
	}
	if err != nil {
		return nil // Any other error means that the word is no path.
	}
	return matches
}

// countsAsRead reports whether a path that the script names is one of its inputs.
func (s *scanner) countsAsRead(at syntax.Pos, name string) bool {
	inGitDir := slices.Contains(strings.Split(name, "/"), ".git")
	if name == s.options.Folder || inGitDir {
		return false
	}
	if _, holdsFolder := dockerctx.Within(name, s.options.Folder); holdsFolder {
		s.warnf(at, "names all of %s/; list the parts that it reads under `inputs`", s.display(name))
		return false
	}
	_, _, err := dockerctx.Follow(s.options.Tree, name)
	if err == nil {
		return true
	}
	// A file that cannot be looked at counts, so that hashing it reports the error.
	looksLikePath := len(name) < maxPath && !strings.ContainsAny(name, " \n")
	return !dockerctx.IsAbsent(err) && looksLikePath
}

// write records a write to the paths that a word may name.
func (s *scanner) write(word values) {
	for _, to := range s.pathsInFolder(word) {
		s.findings.Writes = append(s.findings.Writes, Write{To: to, Sure: s.isSureWrite(word, to)})
	}
}

// copy records a read of each of the sources, and their copies in the script's folder.
func (s *scanner) copy(at syntax.Pos, sources []values, dest values) {
	for _, source := range sources {
		for _, from := range s.read(at, source) {
			for _, to := range s.pathsInFolder(dest) {
				isOneFile := source.isExact() && s.entryAt(from).Kind != dockerctx.Folder
				// The copy lands on the destination or in it, depending on whether that is a folder by then.
				for _, landing := range []string{to, path.Join(to, path.Base(from))} {
					write := Write{To: landing, Sure: isOneFile && s.isSureWrite(dest, landing)}
					s.findings.Copies = append(s.findings.Copies, Copy{From: from, Write: write})
				}
			}
		}
	}
}

// pathsInFolder returns the paths in the script's folder that a word may name, leaving out partly unknown ones.
func (s *scanner) pathsInFolder(word values) []string {
	var paths []string
	for _, absolute := range s.resolve(word) {
		name, inProject := s.treePath(absolute)
		_, inFolder := dockerctx.Within(s.options.Folder, name)
		if inProject && inFolder && isKnown(name) {
			paths = append(paths, name)
		}
	}
	return paths
}

// isSureWrite reports whether every run writes to the path to, which word names, before anything reads it.
func (s *scanner) isSureWrite(word values, to string) bool {
	if s.inBranch || len(s.resolve(word)) != 1 {
		return false
	}
	wasRead := slices.ContainsFunc(s.findings.Reads, func(read string) bool {
		_, covers := dockerctx.Within(read, to)
		return covers
	})
	return !wasRead
}
