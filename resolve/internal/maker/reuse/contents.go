package reuse

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// A saved mount is an image. Its lower layers hold the files, and its top layer says which those are.
const (
	filesDir     = "files"
	contentsFile = "contents.json"
)

// mostLayers stays well below the 128 that overlay file systems can stack.
const mostLayers = 100

// contents lists the files of a saved mount. It is a stored format.
type contents struct {
	Files []file `json:"files"`
	// Written counts the bytes of all files in the layers, those that later layers replace or delete too.
	Written int64     `json:"written"`
	DiffIDs []v1.Hash `json:"diffIDs"`
}

// file is a file, a link or a folder of a mount.
type file struct {
	// Stat is its line of the builder's listing: MODE SIZE MTIME ./PATH, with the mode in hex.
	Stat   []byte `json:"stat"`
	Digest string `json:"digest,omitempty"` // of its content, mode and owner
	// Used is the latest mtime that it has had. Tools such as ccache touch what they use.
	Used int64 `json:"used"`

	path     string
	size     int64
	isFolder bool
}

// parse fills in the fields that come from Stat.
func (f *file) parse() error {
	fields := strings.SplitN(string(f.Stat), " ", 4)
	if len(fields) < 4 {
		return fmt.Errorf("%q is no line of stat's", f.Stat)
	}
	mode, modeErr := strconv.ParseUint(fields[0], 16, 32)
	size, sizeErr := strconv.ParseInt(fields[1], 10, 64)
	mtime, timeErr := strconv.ParseInt(fields[2], 10, 64)
	const typeMask, folder = 0o170000, 0o040000
	f.path = fields[3]
	f.isFolder = mode&typeMask == folder
	f.Used = max(f.Used, mtime)
	if !f.isFolder {
		f.size = size
	}
	return errors.Join(modeErr, sizeErr, timeErr)
}

func readContents(ctx context.Context, saved *cache.Image) (*contents, error) {
	if len(saved.Layers) == 0 {
		return nil, errors.New("it has no list of its files")
	}
	layer, err := saved.Layers[len(saved.Layers)-1].Uncompressed(ctx)
	if err != nil {
		return nil, err
	}
	defer layer.Close()
	archive := tar.NewReader(layer)
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	var c contents
	if err := json.NewDecoder(archive).Decode(&c); err != nil {
		return nil, err
	}
	for i := range c.Files {
		if err := c.Files[i].parse(); err != nil {
			return nil, err
		}
	}
	return &c, nil
}

func (c *contents) size() int64 {
	var total int64
	for _, f := range c.Files {
		total += f.size
	}
	return total
}

// isWasteful reports whether the mount is better saved whole again.
func (c *contents) isWasteful(layers int) bool {
	return layers >= mostLayers || c.Written-c.size() > c.size()/2
}

// listing leaves out the folders, so that the builder sends them all. Each layer needs those above its files.
func (c *contents) listing() []byte {
	var text bytes.Buffer
	for _, f := range c.Files {
		if !f.isFolder {
			text.Write(f.Stat)
			text.WriteByte('\n')
		}
	}
	return text.Bytes()
}
