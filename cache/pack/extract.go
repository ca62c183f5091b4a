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

// Extract writes an image's files into dir, over those of the same names, and never outside it.
// The files belong to the caller; devices, pipes and set-id bits are left out.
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

	names := tree.Names()
	var files []*rootfs.Inode
	for name, file := range tree.All() {
		if file.Children != nil {
			err = root.MkdirAll(name, fs.FileMode(file.Header.Mode).Perm()|0o700)
		} else if err = root.Remove(name); err == nil || errors.Is(err, fs.ErrNotExist) {
			files, err = append(files, file), nil
		}
		if err != nil {
			return err
		}
	}
	return rootfs.EachContent(ctx, layers, files, func(file *rootfs.Inode, content io.Reader) error {
		first := names[file][0]
		var err error
		switch file.Header.Typeflag {
		case tar.TypeSymlink:
			err = root.Symlink(file.Header.Linkname, first)
		case tar.TypeReg:
			err = writeFile(root, first, file.Header, content)
		default:
			return nil
		}
		for _, other := range names[file][1:] {
			err = errors.Join(err, root.Link(first, other))
		}
		return err
	})
}

func writeFile(root *os.Root, name string, header tar.Header, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
}
