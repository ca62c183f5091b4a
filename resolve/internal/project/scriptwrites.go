package project

import (
	"context"
	"path"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/dockerctx/shellscan"
	"github.com/imgkey/imgkey/hashing"
)

// isLeaving reports whether a file of a script's folder cannot matter, as after a run by hand: every run replaces it,
// or it is a true copy of a file that the script brings from outside. One that only some runs replace reaches the other
// builds as it is.
func (s *scriptInputs) isLeaving(ctx context.Context, file dockerctx.File) (bool, error) {
	if file.Kind == dockerctx.Folder {
		return false, nil
	}
	if slices.Contains(s.findings.Writes, shellscan.Write{To: file.Path, Sure: true}) {
		return true, nil
	}
	var originals []dockerctx.File
	for _, c := range s.findings.Copies {
		original, copied := s.originalOf(file, c)
		if copied && c.Sure {
			return true, nil
		}
		if copied && !s.inFolder(original) {
			originals = append(originals, original)
		}
	}
	if originals == nil || !file.HasContent() {
		return false, nil
	}
	compared := append([]dockerctx.File{file}, originals...)
	if err := hashing.Digest(ctx, dockerctx.Selection{Tree: s.project.tree, Files: compared}, nil); err != nil {
		return false, err
	}
	isSame := func(original dockerctx.File) bool { return original.Digest == compared[0].Digest }
	return slices.ContainsFunc(compared[1:], isSame), nil
}

// originalOf returns the file that a copy would put in the place of this one, if there is any.
func (s *scriptInputs) originalOf(file dockerctx.File, c shellscan.Copy) (dockerctx.File, bool) {
	rel, below := dockerctx.Within(c.To, file.Path)
	from := path.Join(c.From, rel)
	if !below || from == file.Path {
		return dockerctx.File{}, false
	}
	at, entry, err := dockerctx.Follow(s.project.tree, from)
	return dockerctx.File{Path: at, Entry: entry}, err == nil && entry.Kind != dockerctx.Folder
}
