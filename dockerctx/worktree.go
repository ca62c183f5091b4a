package dockerctx

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WorkTree is a folder on disk.
type WorkTree string

func (w WorkTree) onDisk(name string) string {
	return strings.TrimSuffix(string(w), "/") + "/" + name
}

// Stat implements Tree.
func (w WorkTree) Stat(name string) (Entry, error) {
	entry, err := statAt(unix.AT_FDCWD, w.onDisk(name))
	if err != nil {
		return Entry{}, &fs.PathError{Op: "stat", Path: w.onDisk(name), Err: err}
	}
	_, entry.Name = path.Split(name)
	return entry, nil
}

// ReadDir implements Tree.
func (w WorkTree) ReadDir(name string) ([]Entry, error) {
	dir, err := w.open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	children, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(children)

	fd := int(dir.Fd())
	entries := make([]Entry, 0, len(children))
	for _, child := range children {
		entry, err := statAt(fd, child)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It is a socket, or has just been deleted.
		}
		if err != nil {
			return nil, &fs.PathError{Op: "stat", Path: w.onDisk(join(name, child)), Err: err}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Open implements Tree.
func (w WorkTree) Open(name string) (io.ReadCloser, error) {
	file, err := w.open(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// open is os.Open without the four system calls by which that finds out that a file cannot be polled.
func (w WorkTree) open(name string) (*os.File, error) {
	onDisk := w.onDisk(name)
	fd, err := unix.Open(onDisk, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: onDisk, Err: err}
	}
	return os.NewFile(uintptr(fd), onDisk), nil
}

// statAt describes a file relative to an open folder, which saves the kernel resolving the folder for every file.
// For a socket it returns fs.ErrNotExist.
func statAt(dirFD int, name string) (Entry, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(dirFD, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOTDIR) {
		return Entry{}, fs.ErrNotExist
	}
	if err != nil {
		return Entry{}, err
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return Entry{Name: name, Kind: Folder, OnDisk: modeOf(&stat)}, nil
	case unix.S_IFIFO:
		return Entry{Name: name, Kind: Pipe, OnDisk: modeOf(&stat)}, nil
	case unix.S_IFCHR, unix.S_IFBLK:
		return Entry{Name: name, Kind: Device}, nil
	case unix.S_IFLNK:
		return linkEntry(dirFD, name)
	case unix.S_IFREG:
		return fileEntry(name, &stat), nil
	default:
		return Entry{}, fs.ErrNotExist
	}
}

func modeOf(stat *unix.Stat_t) Mode { return Mode(stat.Mode &^ unix.S_IFMT) }

func linkEntry(dirFD int, name string) (Entry, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dirFD, name, target)
	if err != nil {
		return Entry{}, err
	}
	return Entry{Name: name, Kind: Link, Target: string(target[:n])}, nil
}

func fileEntry(name string, stat *unix.Stat_t) Entry {
	kind := Regular
	if stat.Mode&unix.S_IXUSR != 0 {
		kind = Executable
	}
	return Entry{
		Name:   name,
		Kind:   kind,
		OnDisk: modeOf(stat),
		Stamp: Stamp{
			Inode:       stat.Ino,
			Size:        stat.Size,
			Modified:    stat.Mtim.Nano(),
			InodeChange: stat.Ctim.Nano(),
		},
	}
}
