package place

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/rootfs"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// exportMark is the extended attribute by which a folder is known to hold an export. A file would show among its files.
const exportMark = "user.imgkey.export"

// WriteFiles writes the files of an artifact into dir, and returns its digest.
func (m Machine) WriteFiles(ctx context.Context, t target.Target, a artifact.Artifact, dir string) (string, error) {
	scratch, err := m.Dir.NewScratch()
	if err != nil {
		return "", err
	}
	defer scratch.Remove()
	extract := func(image artifact.PlatformImage) error {
		layers, err := image.Read(ctx, pack.Options{Dir: scratch.Path}, false)
		if err != nil {
			return err
		}
		if err := refuseMix(ctx, layers, dir); err != nil {
			return err
		}
		err = pack.Extract(ctx, layers, dir)
		_ = unix.Setxattr(dir, exportMark, []byte(t.Key), 0) // Not every file system has them.
		return err
	}
	if id, inEngine := artifact.EngineImage(a); inEngine {
		return id, extract(a.(artifact.Unpacked).Image())
	}
	image, err := a.Open(ctx)
	if err != nil {
		return "", err
	}
	manifest, err := Choose(image, m.Platform)
	if err != nil {
		return "", err
	}
	err = m.Downloads.With(ctx, t.ID(), manifest, func(readable *cache.Image, _ *ui.Progress) error {
		return extract(artifact.Manifest{Image: readable})
	})
	return image.Digest().String(), err
}

// refuseMix refuses the folder of an earlier export, unless the image replaces every file in it.
func refuseMix(ctx context.Context, image v1.Image, dir string) error {
	if _, unmarked := unix.Getxattr(dir, exportMark, nil); unmarked != nil {
		return nil //nolint:nilerr // It is new, or the user's own.
	}
	_, files, err := rootfs.Of(ctx, image)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && files.Find(name) == nil {
			return fault.Invalid("%s holds an earlier export, and %s would stay among this image's files: "+
				"empty the folder, or name another with -o", dir, filepath.Join(dir, name))
		}
		return err
	})
}

// archiveTries is how often an archive is begun, when its layers arrive corrupt.
const archiveTries = 3

// WriteArchive writes an artifact as an OCI archive, and returns its digest.
func WriteArchive(ctx context.Context, t target.Target, a artifact.Artifact, path string) (string, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return "", fault.Invalid("%s is not a plain file: name the archive's own path with -o", path)
	}
	if !artifact.Covers(ctx, a, len(t.Recipe.Builds)) {
		return "", fault.Miss("this machine has only one platform of %s: "+
			"export it from its registry, or build it with `imgkey resolve`", t.ID())
	}
	image, err := artifact.Recorded(ctx, a)
	if err != nil {
		return "", err
	}
	for try := 1; ; try++ {
		archive, w := io.Pipe()
		go func() { w.CloseWithError(cache.WriteArchive(ctx, w, t.Ref, image)) }()
		err := safefile.Copy(path, archive)
		archive.Close()
		arrivedCorrupt := errors.Is(err, cache.ErrCorrupt) && errors.Is(err, fault.ErrRegistry)
		if !arrivedCorrupt || try == archiveTries {
			return image.Digest().String(), err
		}
	}
}
