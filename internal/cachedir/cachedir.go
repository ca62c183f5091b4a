// Package cachedir lays out the cache folder. It knows nothing of what is kept there.
package cachedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// Area is a folder of the cache.
type Area string

// The areas. See docs/how-it-works/formats.md.
const (
	Store     Area = "store"
	Digests   Area = "digests"
	Sources   Area = "sources"
	Downloads Area = "downloads"
	Scratch   Area = "tmp"
	Dropped   Area = "dropped" // what scripts left behind, under earlier releases
	Locks     Area = "locks"
	Lazy      Area = "lazy"
	Mounts    Area = "mounts"
	Homes     Area = "homes"
)

// BuildRepo names an image in the engine between its build and its key's tag. Its tag is the cache's ID and the
// name of the build's scratch folder, so that prune can tell whether the build still runs.
const BuildRepo = "imgkey-build"

// FailedRepo keeps the latest image of each name that failed its test, for a look.
const FailedRepo = "localhost/imgkey-failed"

// StubRepo names the image that a lazy job runs in. Its tag is as for BuildRepo, with a folder among the mounts.
const StubRepo = "localhost/imgkey-lazy"

// Dir is the cache folder.
type Dir string

// Open prepares the cache folder, or the user's own if dir is empty. One that cannot be written is passed over
// for a temporary one.
func Open(dir string, log *ui.Log) (Dir, error) {
	var err error
	if dir == "" {
		dir, err = os.UserCacheDir()
		dir = filepath.Join(dir, "imgkey")
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		err = usable(dir)
	}
	if err != nil {
		dir = filepath.Join(os.TempDir(), "imgkey-"+strconv.Itoa(os.Getuid()))
		log.Warnf("the cache folder is set aside for %s: %v", dir, err)
		if err := private(dir); err != nil {
			return "", fmt.Errorf("there is no cache folder to write in (%w): name one with --cache-dir", err)
		}
	}
	return Dir(dir), nil
}

// usable also looks at the areas, which a run under sudo may have made.
func usable(dir string) error {
	for _, area := range []Area{Store, Scratch, Downloads, Locks} {
		path := filepath.Join(dir, string(area))
		if err := unix.Access(path+"/", unix.W_OK); err != nil && !errors.Is(err, os.ErrNotExist) {
			return &os.PathError{Op: "write", Path: path, Err: err}
		}
	}
	return writable(dir, 0o755)
}

func writable(dir string, mode os.FileMode) error {
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return &os.PathError{Op: "write", Path: dir, Err: err}
	}
	return nil
}

// private refuses a folder that someone else has put in a shared place.
func private(dir string) error {
	var st unix.Stat_t
	if err := errors.Join(writable(dir, 0o700), unix.Lstat(dir, &st)); err != nil {
		return err
	}
	if int(st.Uid) != os.Getuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	return nil
}

// Path returns a path in an area.
func (d Dir) Path(area Area, names ...string) string {
	return filepath.Join(append([]string{string(d), string(area)}, names...)...)
}

// ID tells this cache from others that share an engine.
func (d Dir) ID() string {
	host, _ := os.Hostname()
	return hashing.Key(hashing.Text(host + string(d))).Hex()[:8]
}

// NewScratch makes a temporary folder on the cache's disk.
func (d Dir) NewScratch() (*scratch.Dir, error) { return scratch.New(d.Path(Scratch)) }

// BuildRef returns the name in the engine of the image that is being built or tested in a scratch folder.
func (d Dir) BuildRef(dir *scratch.Dir) string {
	return BuildRepo + ":" + d.ID() + "-" + filepath.Base(dir.Path)
}

// KeyLock returns the lock that is held while a key's image is built, published, pulled or exported.
func (d Dir) KeyLock(key hashing.Key) string { return d.Path(Locks, "key-"+key.Short()) }

// SourceLock returns the lock that builds share while they read a source's checkout.
func (d Dir) SourceLock(commit string) string { return d.Path(Locks, "source-"+commit) }

// IndexFile returns the path of the index.
func (d Dir) IndexFile() string { return filepath.Join(string(d), "index.db") }
