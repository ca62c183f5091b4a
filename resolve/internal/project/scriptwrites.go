package project

import (
	"context"
	"path"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
)

// drop is what a script may visibly do to one file of its folder.
type drop struct {
	possible, sure bool
	originals      []dockerctx.File // that it may be a copy of
}

func (s *script) dropAt(name string) (d drop) {
	name = path.Join(s.folder, name)
	for _, write := range s.Findings.Writes {
		if write.To == name {
			d.possible, d.sure = true, d.sure || write.Sure
		}
	}
	for _, c := range s.Findings.Copies {
		rel, below := dockerctx.Within(c.To, name)
		if !below || path.Join(c.From, rel) == name {
			continue
		}
		if at, entry, err := dockerctx.Follow(s.tree, path.Join(c.From, rel)); err == nil && entry.Kind != dockerctx.Folder {
			d.possible, d.sure = true, d.sure || c.Sure
			if _, inFolder := dockerctx.Within(s.folder, at); !inFolder {
				d.originals = append(d.originals, dockerctx.File{Path: at, Entry: entry})
			}
		}
	}
	return d
}

// withoutDropped takes out the files that cannot matter: those that every run replaces, and true copies of an
// outside input. One that only some runs replace reaches the other builds as it is, so it stays.
func (s *script) withoutDropped(ctx context.Context, files []dockerctx.File) ([]dockerctx.File, error) {
	kept := files[:0]
	for _, file := range files {
		d := s.dropAt(file.Path)
		if !d.sure && d.originals != nil && file.HasContent() {
			own := dockerctx.File{Path: path.Join(s.folder, file.Path), Entry: file.Entry}
			compared := dockerctx.Selection{Tree: s.tree, Files: append(d.originals, own)}
			if err := hashing.Digest(ctx, compared, nil); err != nil {
				return nil, err
			}
			own = compared.Files[len(d.originals)]
			for _, original := range compared.Files[:len(d.originals)] {
				d.sure = d.sure || original.Digest == own.Digest
			}
		}
		if d.sure {
			continue
		}
		if kept = append(kept, file); d.possible {
			s.Overwrites = append(s.Overwrites, file.Path)
		}
	}
	return kept, nil
}
