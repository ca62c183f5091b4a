// Package site holds the places that one command can reach: the cache folder with its index and store,
// the engine, and the registries. It decides nothing.
package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/local"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// Area is a folder of the cache.
type Area string

// The areas. See docs/formats.md.
const (
	Store     Area = "store"
	Digests   Area = "digests"
	Sources   Area = "sources"
	Downloads Area = "downloads"
	Scratch   Area = "tmp"
	Dropped   Area = "dropped"
	Locks     Area = "locks"
)

// BuildRepo names an image in the engine between its build and its key's tag. Its tag is the cache's ID and the
// name of the build's scratch folder, so that prune can tell whether the build still runs.
const BuildRepo = "imgkey-build"

// Site is safe for concurrent use.
type Site struct {
	Dir      string
	Index    *index.Index
	Store    *local.Store
	Registry *registry.Client
	Log      *ui.Log

	connect   sync.Once
	engine    *engine.Engine
	engineErr error
}

// Open prepares the cache folder, or the user's own if dir is empty. One that cannot be written is passed over
// for a temporary one.
func Open(dir string, log *ui.Log) (*Site, error) {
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
			return nil, fmt.Errorf("there is no cache folder to write in (%w): name one with --cache-dir", err)
		}
	}
	s := &Site{Dir: dir, Log: log, Index: index.New(filepath.Join(dir, "index.db"), log)}
	s.Store = local.New(s.Path(Store), log)
	return s, nil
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
func (s *Site) Path(area Area, names ...string) string {
	return filepath.Join(append([]string{s.Dir, string(area)}, names...)...)
}

// ID tells this cache from others that share an engine.
func (s *Site) ID() string {
	host, _ := os.Hostname()
	return hashing.Key(hashing.Text(host + s.Dir)).Hex()[:8]
}

// NewScratch makes a temporary folder on the cache's disk.
func (s *Site) NewScratch() (*scratch.Dir, error) { return scratch.New(s.Path(Scratch)) }

// KeyLock returns the lock that is held while a key's image is built, published, pulled or exported.
func (s *Site) KeyLock(key hashing.Key) string { return s.Path(Locks, "key-"+key.Short()) }

// SourceLock returns the lock that builds share while they read a source's checkout.
func (s *Site) SourceLock(commit string) string { return s.Path(Locks, "source-"+commit) }

// Engine connects at its first call. The error says why there is no engine.
func (s *Site) Engine(ctx context.Context) (*engine.Engine, error) {
	s.connect.Do(func() { s.engine, s.engineErr = engine.Connect(ctx) })
	return s.engine, s.engineErr
}

// Name returns NAME or NAME:VARIANT for an image that is known only by its reference.
func Name(ref cache.Ref, meta cache.Meta) string {
	return strings.TrimSuffix(path.Base(ref.Repo)+":"+meta.Variant, ":")
}
