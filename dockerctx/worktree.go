package dockerctx

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WorkTree is a folder on disk.
type WorkTree string

func (w WorkTree) path(name string) string { return strings.TrimSuffix(string(w), "/") + "/" + name }

// Stat implements Tree.
func (w WorkTree) Stat(name string) (Entry, error) {
	entry, err := statAt(unix.AT_FDCWD, w.path(name))
	if err != nil {
		return Entry{}, &fs.PathError{Op: "stat", Path: w.path(name), Err: err}
	}
	entry.Name = name[strings.LastIndexByte(name, '/')+1:]
	return entry, nil
}

// ReadDir implements Tree.
func (w WorkTree) ReadDir(name string) ([]Entry, error) {
	dir, err := w.open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	entries, fd := make([]Entry, 0, len(names)), int(dir.Fd())
	for _, child := range names {
		entry, err := statAt(fd, child)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, &fs.PathError{Op: "stat", Path: w.path(join(name, child)), Err: err}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Open implements Tree.
func (w WorkTree) Open(name string) (io.ReadCloser, error) { return w.open(name) }

// open spares the four system calls by which os.Open finds out that a file cannot be polled.
func (w WorkTree) open(name string) (*os.File, error) {
	fd, err := unix.Open(w.path(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: w.path(name), Err: err}
	}
	return os.NewFile(uintptr(fd), w.path(name)), nil
}

// statAt stats relative to an open folder, which spares the kernel the walk down to it for every file.
func statAt(dir int, name string) (Entry, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOTDIR) {
		return Entry{}, fs.ErrNotExist
	} else if err != nil {
		return Entry{}, err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return Entry{Name: name, Kind: Folder}, nil
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, target)
		return Entry{Name: name, Kind: Link, Target: string(target[:max(n, 0)])}, err
	case unix.S_IFREG:
		entry := Entry{Name: name, Kind: Regular, Stamp: Stamp{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}}
		if st.Mode&unix.S_IXUSR != 0 {
			entry.Kind = Executable
		}
		return entry, nil
	}
	return Entry{}, fs.ErrNotExist
}
