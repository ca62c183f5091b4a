package dockerctx

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/internal/fault"
)

// StagedTime is the mtime of a staged file until it is redated, and in an image that imgkey assembles.
// It is after 1980 because zip files, wheels among them, need that.
var StagedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Stage copies the selected files to dir, which must not exist yet. Give it a name that has not been used:
// BuildKit trusts size and mtime, and would serve old bytes from a folder that it has seen.
// Stage fails if a file no longer has the digest that the key was made from.
func (s Selection) Stage(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	var copies errgroup.Group
	copies.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, file := range s.Files {
		dest := filepath.Join(dir, file.Path)
		var err error
		switch file.Kind {
		case Folder:
			err = os.Mkdir(dest, 0o755)
		case Link:
			err = os.Symlink(file.Target, dest)
		case Pipe:
			err = unix.Mkfifo(dest, 0o600)
		case Device:
			err = fault.Invalid("%s is a device, which a build cannot be given: make it with RUN, or ignore it", file.Path)
		case Regular, Executable:
			copies.Go(func() error { return s.copyVerified(file, dest) })
		}
		if err != nil {
			// Let the copies end before the caller removes dir.
			copyErr := copies.Wait()
			return errors.Join(err, copyErr)
		}
	}
	if err := copies.Wait(); err != nil {
		return err
	}
	return Normalize(dir, s.Files)
}

// copyVerified copies a file to dest, and checks what it copied against the file's digest.
func (s Selection) copyVerified(file File, dest string) error {
	in, err := s.Tree.Open(file.Path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(dest, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(out, hash), in); err != nil {
		out.Close()
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	if [sha256.Size]byte(hash.Sum(nil)) != file.Digest {
		return fmt.Errorf("%s changed after it was hashed: run again once it is at rest", file.Path)
	}
	return nil
}

// Normalize gives dir and the files in it the modes that a build sees, and StagedTime.
func Normalize(dir string, files []File) error {
	for _, file := range withRoot(files) {
		name := filepath.Join(dir, file.Path)
		if file.Kind != Link {
			if err := unix.Chmod(name, uint32(file.Permissions())); err != nil {
				return &fs.PathError{Op: "chmod", Path: name, Err: err}
			}
		}
		if err := setTime(name, StagedTime); err != nil {
			return err
		}
	}
	return nil
}

// Redate gives dir and the files in it the present time, as a fresh checkout would. With a fixed time, make and
// Python would miss an edit, and reuse the old results from a cache mount or a base image.
func Redate(dir string, files []File) error {
	now := time.Now()
	// BuildKit sees no change when a file replaces another of the same size and time.
	// So files of one size are dated a microsecond apart.
	offsetBySize := map[int64]time.Duration{}
	for _, file := range withRoot(files) {
		name := filepath.Join(dir, file.Path)
		info, err := os.Lstat(name)
		if err != nil {
			return err
		}
		offset := offsetBySize[info.Size()]
		if file.Kind != Folder {
			offsetBySize[info.Size()] += time.Microsecond
		}
		if err := setTime(name, now.Add(-offset)); err != nil {
			return err
		}
	}
	return nil
}

// withRoot returns the files and, after them, the root that they are relative to.
func withRoot(files []File) []File {
	return slices.Concat(files, []File{{Path: ".", Entry: Entry{Kind: Folder}}})
}

// setTime sets a file's atime and mtime. It does not follow a link.
func setTime(name string, to time.Time) error {
	timeval := unix.NsecToTimeval(to.UnixNano())
	if err := unix.Lutimes(name, []unix.Timeval{timeval, timeval}); err != nil {
		return &fs.PathError{Op: "lutimes", Path: name, Err: err}
	}
	return nil
}
