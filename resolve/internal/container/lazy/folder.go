package lazy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/scratch"
)

// Folder holds what has been fetched of one manifest. Images that share a layer share its files, as hard links, so any
// folder can be deleted by itself. It is a stored format: see docs/how-it-works/formats.md.
type Folder string

const (
	aboutFile   = "about.json"
	tableSuffix = ".toc"
	// statBlockSize is the unit in which stat gives the room that a file takes.
	statBlockSize = 512
)

// ErrInUse means that a folder's image is mounted.
var ErrInUse = errors.New("it is in use")

// About says which image a folder is for.
type About struct {
	Ref    string          `json:"ref"`
	Digest string          `json:"digest"`
	Meta   cache.Meta      `json:"meta"`
	Owner  string          `json:"owner"` // tells the project from the others on this machine
	Layers []v1.Descriptor `json:"layers"`
}

// FolderOf returns the folder of a manifest, which need not exist.
func FolderOf(dir cachedir.Dir, manifest v1.Hash) Folder {
	return Folder(dir.Path(cachedir.Lazy, manifest.Hex))
}

// Folders lists those of a cache.
func Folders(dir cachedir.Dir) []Folder {
	entries, _ := os.ReadDir(dir.Path(cachedir.Lazy)) // The area is made when it is first used.
	var folders []Folder
	for _, entry := range entries {
		folders = append(folders, Folder(dir.Path(cachedir.Lazy, entry.Name())))
	}
	return folders
}

// Use makes the folder if need be, and keeps it from being deleted until it is released.
func (f Folder) Use(ctx context.Context, dir cachedir.Dir, about About) (release func(), err error) {
	release, err = scratch.Share(ctx, f.lock(dir))
	if err != nil {
		return nil, err
	}
	if err := f.describe(about); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (f Folder) describe(about About) error {
	text, err := json.Marshal(about)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return safefile.Write(f.path(aboutFile), text)
}

// InUse reports whether someone keeps the folder from being deleted.
func (f Folder) InUse(dir cachedir.Dir) bool {
	return scratch.IsLocked(f.lock(dir))
}

// Remove deletes the folder, or returns ErrInUse.
func (f Folder) Remove(dir cachedir.Dir) error {
	unlock, free := scratch.TryLock(f.lock(dir))
	defer unlock()
	if !free {
		return ErrInUse
	}
	return os.RemoveAll(string(f))
}

func (f Folder) lock(dir cachedir.Dir) string {
	return dir.Path(cachedir.Locks, "lazy-"+filepath.Base(string(f)))
}

func (f Folder) path(name string) string {
	return filepath.Join(string(f), name)
}

// About reads which image the folder is for.
func (f Folder) About() (About, error) {
	text, err := os.ReadFile(f.path(aboutFile))
	if err != nil {
		return About{}, err
	}
	var about About
	if err := json.Unmarshal(text, &about); err != nil {
		return About{}, fmt.Errorf("%s is damaged: %w", aboutFile, err)
	}
	if about.Ref == "" {
		return About{}, fmt.Errorf("%s is damaged: it names no image", aboutFile)
	}
	return about, nil
}

// LastUse returns when a job last used the folder, or the zero time if that cannot be told.
func (f Folder) LastUse() time.Time {
	info, err := os.Stat(f.path(aboutFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Touch notes that a job uses the folder now.
func (f Folder) Touch() {
	_ = os.Chtimes(f.path(aboutFile), time.Time{}, time.Now()) // At worst it is deleted a little sooner.
}

// Sizes returns the room that each of its files takes, by names that are equal where folders share one.
func (f Folder) Sizes() map[string]int64 {
	sizes := map[string]int64{}
	entries, _ := os.ReadDir(string(f)) // What vanishes meanwhile has no size.
	for _, entry := range entries {
		var stat syscall.Stat_t
		if syscall.Stat(f.path(entry.Name()), &stat) == nil {
			sizes[fmt.Sprint("inode ", stat.Ino)] = stat.Blocks * statBlockSize
		}
	}
	return sizes
}

// File returns the path of one of the folder's files. If the folder lacks it, and another has one of that name, that
// is linked there first.
func (f Folder) File(name string) string {
	path := f.path(name)
	if _, err := os.Stat(path); err != nil {
		_ = os.Link(newestNamed(filepath.Dir(string(f)), name), path) // With none, it is fetched.
	}
	return path
}

// newestNamed returns the file of a name that was written last in any folder of the area, or "".
func newestNamed(area, name string) string {
	var newest string
	var written time.Time
	folders, _ := os.ReadDir(area) // The area is made when it is first used.
	for _, folder := range folders {
		path := filepath.Join(area, folder.Name(), name)
		if info, err := os.Stat(path); err == nil && info.ModTime().After(written) {
			newest = path
			written = info.ModTime()
		}
	}
	return newest
}
