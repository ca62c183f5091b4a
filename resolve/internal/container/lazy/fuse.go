package lazy

import (
	"io"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// forever lets the kernel keep every answer, since nothing here changes.
	forever = 1000 * 24 * time.Hour
	// maxBackground lets the kernel read ahead for many processes at once.
	maxBackground = 64
)

// Mount shows the image's files in a folder, which takes root. The caller then calls serve, which returns once the
// folder is unmounted and nothing uses it any more. If a file cannot be had, failed is called before its
// reader is told.
func (i *Image) Mount(folder string, failed func(error)) (serve func(), err error) {
	fileSystem := &fileSystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), image: i, failed: failed}
	server, err := fuse.NewServer(fileSystem, folder, &fuse.MountOptions{
		Name:                     "imgkey",
		Options:                  []string{"ro", "suid", "dev", "default_permissions"},
		AllowOther:               true,
		DirectMountStrict:        true,
		MaxBackground:            maxBackground,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		DisableSplice:            true,
		EnableAcl:                slices.ContainsFunc(i.nodes[1:], (*node).hasACL),
		Logger:                   log.New(io.Discard, "", 0),
	})
	if err != nil {
		return nil, err
	}
	keepFromChildren()
	return server.Serve, nil
}

// keepFromChildren makes up for the library, which lets child processes inherit the connection. It would then outlive
// a kill of this process, and every read would wait for ever.
func keepFromChildren() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target == "/dev/fuse" {
			fd, _ := strconv.Atoi(entry.Name())
			unix.CloseOnExec(fd)
		}
	}
}

// fileSystem answers the kernel.
type fileSystem struct {
	fuse.RawFileSystem
	image  *Image
	failed func(error)
	kernel *fuse.InitIn
}

func (s *fileSystem) Init(connection *fuse.Server) {
	s.kernel = connection.KernelSettings()
}

func (s *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	s.describeChild(in.NodeId, name, out)
	return fuse.OK
}

// describeChild leaves the node's number at 0 for a name that does not exist, which the kernel then remembers too.
func (s *fileSystem) describeChild(parent uint64, name string, out *fuse.EntryOut) {
	*out = fuse.EntryOut{}
	out.SetEntryTimeout(forever)
	if child := s.image.child(s.image.nodes[parent], name); child != nil {
		out.NodeId = child.number
		out.SetAttrTimeout(forever)
		child.describe(&out.Attr)
	}
}

func (i *Image) child(folder *node, name string) *node {
	return i.byFile[folder.Children[name]]
}

// Open tells the kernel to stop asking, and to keep what it reads. A job would wait for each answer.
func (s *fileSystem) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status {
	return fuse.ENOSYS
}

// Flush does the same as Open.
func (s *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status {
	return fuse.ENOSYS
}

func (s *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	n, err := s.image.readAt(s.image.nodes[in.NodeId], buffer[:in.Size], int64(in.Offset))
	if err != nil {
		s.failed(err)
		return nil, fuse.EIO
	}
	return fuse.ReadResultData(buffer[:n]), fuse.OK
}

// OpenDir does the same as Open, unless the kernel is so old that it would pass the error on to the job.
func (s *fileSystem) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if s.kernel.SupportsVersion(7, 29) {
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (s *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	for position := in.Offset; ; position++ {
		entry, ok := s.entryAt(in.NodeId, position)
		if !ok || !out.AddDirEntry(entry) {
			return fuse.OK
		}
	}
}

func (s *fileSystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	for position := in.Offset; ; position++ {
		entry, ok := s.entryAt(in.NodeId, position)
		if !ok {
			return fuse.OK
		}
		description := out.AddDirLookupEntry(entry)
		if description == nil {
			return fuse.OK // The answer is full.
		}
		s.describeChild(in.NodeId, entry.Name, description)
	}
}

// entryAt returns an entry of a folder, whose first two are . and .., or reports false past the last.
func (s *fileSystem) entryAt(folderID, position uint64) (fuse.DirEntry, bool) {
	folder := s.image.nodes[folderID]
	entry := fuse.DirEntry{Ino: folder.number, Mode: unix.S_IFDIR, Off: position + 1}
	switch {
	case position == 0:
		entry.Name = "."
	case position == 1:
		entry.Name = ".."
	case position-2 < uint64(len(folder.listing)):
		entry.Name = folder.listing[position-2]
		child := s.image.child(folder, entry.Name)
		entry.Ino = child.number
		entry.Mode = fileTypes[child.Header.Typeflag]
	default:
		return fuse.DirEntry{}, false
	}
	return entry, true
}
