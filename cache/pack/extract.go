package pack

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// Extract writes an image's files into dir, and never outside it. It overwrites files of the same names.
// The files belong to the caller. Devices, pipes and set-id bits are left out.
func Extract(ctx context.Context, image v1.Image, dir string) error {
	layers, tree, err := rootfs.Of(ctx, image)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	files, err := prepareFolders(root, tree)
	if err != nil {
		return err
	}
	names := tree.Names()
	return rootfs.EachContent(ctx, layers, files, func(file *rootfs.Inode, content io.Reader) error {
		return extractFile(root, names[file], file.Header, content)
	})
}

// prepareFolders makes the tree's folders, and removes what is in the way of its other files, which it returns.
func prepareFolders(root *os.Root, tree rootfs.FS) ([]*rootfs.Inode, error) {
	var files []*rootfs.Inode
	for name, file := range tree.All() {
		if isFolder(file) {
			mode := fs.FileMode(file.Header.Mode).Perm() | 0o700 // We must be able to write into it.
			if err := root.MkdirAll(name, mode); err != nil {
				return nil, err
			}
			continue
		}
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// extractFile creates a file under its first name, and its other names as hard links.
func extractFile(root *os.Root, names []string, header tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		if err := root.Symlink(header.Linkname, names[0]); err != nil {
			return err
		}
	case tar.TypeReg:
		if err := writeRegularFile(root, names[0], header, content); err != nil {
			return err
		}
	default:
		return nil
	}
	for _, name := range names[1:] {
		if err := root.Link(names[0], name); err != nil {
			return err
		}
	}
	return nil
}

func writeRegularFile(root *os.Root, name string, header tar.Header, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	if _, err := io.Copy(file, content); err != nil {
		file.Close()
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return root.Chtimes(name, header.ModTime, header.ModTime)
}
