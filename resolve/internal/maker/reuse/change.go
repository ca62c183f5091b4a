package reuse

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// whiteoutPrefix marks a deletion in a layer, so no file of that name can be saved.
const whiteoutPrefix = ".wh."

// change is what new layers must hold to turn a saved mount into the builder's.
type change struct {
	result  *contents
	folders []*member
	written []*member
	deleted []string
	// anyNewFolder is the one change that folders alone can make.
	anyNewFolder bool
	archive      *os.File
}

// member is an entry of the builder's archive.
type member struct {
	header  tar.Header
	content *io.SectionReader
	digest  string
}

func (c *change) close() { c.archive.Close() }

func (c *change) isEmpty() bool { return c.written == nil && c.deleted == nil && !c.anyNewFolder }

// readChange compares the builder's listing, and its archive of what may have changed, with what is saved. It keeps the
// most recently used files that fit in limit.
func readChange(old *contents, listingPath, archivePath string, limit int64) (*change, error) {
	listing, err := os.ReadFile(listingPath)
	if err != nil {
		return nil, err
	}
	archive, err := os.Open(archivePath)
	if err != nil {
		return nil, err
	}
	c := &change{result: &contents{Written: old.Written}, archive: archive}
	members, err := readMembers(archive)
	if err == nil {
		err = c.compare(old, listing, members, limit)
	}
	if err != nil {
		archive.Close()
		return nil, err
	}
	return c, nil
}

func (c *change) compare(old *contents, listing []byte, members map[string]*member, limit int64) error {
	before := map[string]file{}
	for _, f := range old.Files {
		before[f.path] = f
	}
	var now []file
	for line := range bytes.Lines(listing) {
		f := file{Stat: bytes.TrimSuffix(line, []byte("\n"))}
		if err := f.parse(); err != nil {
			return err
		}
		saved, wasSaved := before[f.path]
		sent := members[f.path]
		switch {
		case strings.Contains(f.path, "/"+whiteoutPrefix):
		case sent == nil && wasSaved:
			now = append(now, saved)
		case sent == nil: // It has vanished.
		case wasSaved && sent.digest == saved.Digest && !f.isFolder:
			saved.Used = max(saved.Used, f.Used)
			now = append(now, saved)
		default:
			f.Digest = sent.digest
			now = append(now, f)
		}
	}
	c.result.Files = mostRecent(now, limit)

	kept := map[string]file{}
	for _, f := range c.result.Files {
		kept[f.path] = f
		saved, wasSaved := before[f.path]
		switch {
		case f.isFolder && members[f.path] != nil:
			c.folders = append(c.folders, members[f.path])
			c.anyNewFolder = c.anyNewFolder || !wasSaved || saved.Digest != f.Digest
		case saved.Digest != f.Digest:
			c.written = append(c.written, members[f.path])
			c.result.Written += f.size
		}
	}
	for _, f := range old.Files {
		parent := strings.TrimSuffix("./"+path.Dir(f.path), "/.")
		if _, stays := kept[f.path]; !stays && kept[parent].isFolder {
			c.deleted = append(c.deleted, f.path)
		}
	}
	return nil
}

// mostRecent returns the files that fit in limit, sorted by path.
func mostRecent(files []file, limit int64) []file {
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(b.Used, a.Used) })
	files = slices.DeleteFunc(files, func(f file) bool {
		if f.size > limit {
			return true
		}
		limit -= f.size
		return false
	})
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	return files
}

// readMembers reads an archive by the paths of the listing. A hard link becomes a file of its own, since its other name
// may end in another layer.
func readMembers(archive *os.File) (map[string]*member, error) {
	members := map[string]*member{}
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			if more, err := skipPadding(archive); !more {
				return members, err
			}
			entries = tar.NewReader(archive)
			continue
		}
		if err != nil {
			return nil, err
		}
		name := listedAs(header.Name)
		if header.Typeflag == tar.TypeLink {
			if other := members[listedAs(header.Linkname)]; other != nil {
				linked := *other
				linked.header.Name = name
				members[name] = &linked
			}
			continue
		}
		offset, err := archive.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		hash := sha256.New()
		fmt.Fprintln(hash, header.Typeflag, header.Mode, header.Uid, header.Gid, header.Linkname)
		if _, err := io.Copy(hash, entries); err != nil {
			return nil, err
		}
		header.Name = name
		members[name] = &member{
			header:  *header,
			content: io.NewSectionReader(archive, offset, header.Size),
			digest:  fmt.Sprintf("%.12x", hash.Sum(nil)),
		}
	}
}

// skipPadding reports whether another archive follows the one that has just ended, as when xargs has run tar again.
func skipPadding(archive *os.File) (more bool, err error) {
	const blockSize = 512
	for block := make([]byte, blockSize); ; {
		if _, err := io.ReadFull(archive, block); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if len(bytes.Trim(block, "\x00")) > 0 {
			_, err := archive.Seek(-blockSize, io.SeekCurrent)
			return err == nil, err
		}
	}
}

// listedAs spells a name as find does: "." or "./PATH".
func listedAs(name string) string { return strings.TrimSuffix("."+path.Clean("/"+name), "/") }
