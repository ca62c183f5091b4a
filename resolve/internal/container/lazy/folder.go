package lazy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/scratch"
)

// Folder holds what has been fetched of one manifest. Images that share a layer share its files, as hard links, so any
// folder can be deleted by itself. It is a stored format: see docs/how-it-works/formats.md.
type Folder string

const (
	aboutFile   = "about.json"
	tableSuffix = ".toc"
)

// About says which image a folder is for.
type About struct {
	Ref    string          `json:"ref"`
	Digest string          `json:"digest"`
	Meta   cache.Meta      `json:"meta"`
	Owner  string          `json:"owner"` // tells the project from the others on this machine
	Layers []v1.Descriptor `json:"layers"`
}

// Use makes a folder if need be, and keeps prune away from it until it is released.
func Use(ctx context.Context, dir cachedir.Dir, manifest v1.Hash, about About) (_ Folder, release func(), err error) {
	folder := Folder(dir.Path(cachedir.Lazy, manifest.Hex))
	if release, err = scratch.Share(ctx, folder.Lock(dir)); err != nil {
		return "", nil, err
	}
	text, err := json.Marshal(about)
	if err := errors.Join(err, os.MkdirAll(string(folder), 0o700), safefile.Write(folder.path(aboutFile), text)); err != nil {
		release()
		return "", nil, err
	}
	return folder, release, nil
}

// Folders lists those of a cache.
func Folders(dir cachedir.Dir) (folders []Folder) {
	entries, _ := os.ReadDir(dir.Path(cachedir.Lazy)) // The area is made when it is first used.
	for _, entry := range entries {
		folders = append(folders, Folder(dir.Path(cachedir.Lazy, entry.Name())))
	}
	return folders
}

// Lock returns the lock that the folder's users share.
func (f Folder) Lock(dir cachedir.Dir) string {
	return dir.Path(cachedir.Locks, "lazy-"+filepath.Base(string(f)))
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// About also returns when the folder was last used.
func (f Folder) About() (about About, used time.Time, err error) {
	info, err := os.Stat(f.path(aboutFile))
	if err != nil {
		return about, used, err
	}
	text, err := os.ReadFile(f.path(aboutFile))
	return about, info.ModTime(), cmp.Or(err, json.Unmarshal(text, &about))
}

// Sizes returns the room that each of its files takes, by names that are equal where folders share one.
func (f Folder) Sizes() map[string]int64 {
	sizes := map[string]int64{}
	entries, _ := os.ReadDir(string(f)) // What vanishes meanwhile has no size.
	for _, entry := range entries {
		var stat syscall.Stat_t
		if syscall.Stat(f.path(entry.Name()), &stat) == nil {
			sizes[fmt.Sprint("inode ", stat.Ino)] = stat.Blocks * 512
		}
	}
	return sizes
}

// share returns the path of one of the folder's files, after linking the newest that another folder has of that name.
func (f Folder) share(name string) string {
	if _, err := os.Stat(f.path(name)); err == nil {
		return f.path(name)
	}
	var newest string
	var written time.Time
	siblings, _ := os.ReadDir(filepath.Dir(string(f))) // With none, it is fetched.
	for _, sibling := range siblings {
		path := filepath.Join(filepath.Dir(string(f)), sibling.Name(), name)
		if info, err := os.Stat(path); err == nil && info.ModTime().After(written) {
			newest, written = path, info.ModTime()
		}
	}
	_ = os.Link(newest, f.path(name))
	return f.path(name)
}

func (f Folder) open(name string) (*os.File, error) {
	return os.OpenFile(f.share(name), os.O_RDWR|os.O_CREATE, 0o600)
}

// contents returns a layer's files, from the folder's copy of its table if that is sound.
func (f Folder) contents(ctx context.Context, from Registry, blob cache.Blob) ([]chunked.File, error) {
	table, err := chunked.Locate(blob.Annotations)
	if err != nil {
		return nil, fmt.Errorf("its layer %.12s cannot be read in parts: %w", blob.Digest.Hex, err)
	}
	path := f.share(blob.Digest.Hex + tableSuffix)
	kept, _ := os.ReadFile(path) // With none, it is fetched.
	files, err := table.Files(kept)
	for try := 0; try < tries && errors.Is(err, chunked.ErrCorrupt); try++ {
		var fetched bytes.Buffer
		if err := from.ReadRange(ctx, blob.Repo, blob.Descriptor, table.Start, table.End, &fetched); err != nil {
			return nil, err
		}
		if files, err = table.Files(fetched.Bytes()); err == nil {
			err = safefile.Write(path, fetched.Bytes())
		}
	}
	return files, err
}

// Check reads all that has been fetched, and says what is damaged.
func (f Folder) Check(about About) error {
	for _, blob := range about.Layers {
		kept, noTable := os.ReadFile(f.path(blob.Digest.Hex + tableSuffix))
		file, noContent := os.Open(f.path(blob.Digest.Hex))
		if noTable != nil || noContent != nil {
			file.Close()
			continue
		}
		table, _ := chunked.Locate(blob.Annotations) // Without one, no table matches.
		files, err := table.Files(kept)
		l := &layer{file: file}
		l.lay(files)
		damaged := err != nil || slices.ContainsFunc(l.blocks, func(b *block) bool { return b.stored() && !b.check() })
		if file.Close(); damaged {
			return fmt.Errorf("what has been fetched of the layer %s is damaged", blob.Digest)
		}
	}
	return nil
}
