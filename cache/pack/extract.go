package pack

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Extract writes an image's files into dir, over those of the same names, and never outside it.
// The files belong to the caller; devices, pipes and set-id bits are left out.
func Extract(ctx context.Context, image v1.Image, dir string) error {
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	scans, err := scanAll(ctx, layers)
	if err != nil {
		return err
	}
	tree := newRootFS()
	for _, layer := range scans {
		if err := tree.apply(layer); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	names := tree.names()
	var files []*inode
	for name, file := range tree.all() {
		if file.children != nil {
			err = root.MkdirAll(name, fs.FileMode(file.header.Mode).Perm()|0o700)
		} else if err = root.Remove(name); err == nil || errors.Is(err, fs.ErrNotExist) {
			files, err = append(files, file), nil
		}
		if err != nil {
			return err
		}
	}
	return eachContent(ctx, layers, files, func(file *inode, content io.Reader) error {
		first := names[file][0]
		var err error
		switch file.header.Typeflag {
		case tar.TypeSymlink:
			err = root.Symlink(file.header.Linkname, first)
		case tar.TypeReg:
			err = writeFile(root, first, file.header, content)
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
