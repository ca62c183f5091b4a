package lazy

import (
	"archive/tar"
	"io"
	"iter"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// forever lets the kernel keep every answer, since nothing here changes.
	forever     = 1000 * 24 * time.Hour
	xattrPrefix = "SCHILY.xattr."
)

// server answers the kernel. It implements no open and no flush, which tells the kernel to stop asking and to keep what
// it reads. A job waits for each answer, so these would cost it one for every file that it opens.
type server struct {
	fuse.RawFileSystem
	image  *Image
	failed func(error) // is told before the job is
	kernel *fuse.InitIn
}

// serve mounts an image's files on a folder.
func serve(image *Image, dir string, failed func(error)) error {
	s, err := fuse.NewServer(&server{RawFileSystem: fuse.NewDefaultRawFileSystem(), image: image, failed: failed}, dir, &fuse.MountOptions{
		Name: "imgkey", Options: []string{"ro", "suid", "dev", "default_permissions"}, AllowOther: true, DirectMountStrict: true,
		MaxBackground: 64, EnableSymlinkCaching: true, ExplicitDataCacheControl: true, DisableSplice: true,
		EnableAcl: slices.ContainsFunc(image.nodes[1:], func(n *node) bool {
			return n.Header.PAXRecords[xattrPrefix+"system.posix_acl_access"] != ""
		}),
		Logger: log.New(io.Discard, "", 0),
	})
	if err == nil {
		keepFromChildren()
		go s.Serve() // It ends when nothing uses the mount any more.
	}
	return err
}

// keepFromChildren makes up for the library, which lets docker inherit the connection. It would then outlive a kill of
// this process, and every read would wait for ever.
func keepFromChildren() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target == "/dev/fuse" {
			fd, _ := strconv.Atoi(entry.Name())
			unix.CloseOnExec(fd)
		}
	}
}

var fileTypes = map[byte]uint32{
	tar.TypeReg: unix.S_IFREG, tar.TypeDir: unix.S_IFDIR, tar.TypeSymlink: unix.S_IFLNK,
	tar.TypeChar: unix.S_IFCHR, tar.TypeBlock: unix.S_IFBLK, tar.TypeFifo: unix.S_IFIFO,
}

func (n *node) describe(attr *fuse.Attr) {
	h := &n.Header
	attr.Ino, attr.Mode, attr.Nlink = n.number, fileTypes[h.Typeflag]|uint32(h.Mode), n.links
	attr.Uid, attr.Gid, attr.Rdev = uint32(h.Uid), uint32(h.Gid), uint32(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)))
	switch h.Typeflag {
	case tar.TypeReg:
		attr.Size = uint64(h.Size)
	case tar.TypeSymlink:
		attr.Size, attr.Mode = uint64(len(h.Linkname)), unix.S_IFLNK|0o777
	case tar.TypeDir:
		attr.Size = 4096
	}
	attr.Blocks, attr.Blksize = (attr.Size+511)/512, 4096
	attr.SetTimes(&h.ModTime, &h.ModTime, &h.ModTime)
}

// enter leaves the node's number at 0 for a name that does not exist, which the kernel then remembers too.
func (s *server) enter(parent uint64, name string, out *fuse.EntryOut) {
	*out = fuse.EntryOut{}
	out.SetEntryTimeout(forever)
	if child := s.image.byFile[s.image.nodes[parent].Children[name]]; child != nil {
		out.NodeId = child.number
		out.SetAttrTimeout(forever)
		child.describe(&out.Attr)
	}
}

func (s *server) Init(connection *fuse.Server) { s.kernel = connection.KernelSettings() }

func (s *server) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	s.enter(in.NodeId, name, out)
	return fuse.OK
}

func (s *server) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.SetTimeout(forever)
	s.image.nodes[in.NodeId].describe(&out.Attr)
	return fuse.OK
}

func (s *server) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	return []byte(s.image.nodes[in.NodeId].Header.Linkname), fuse.OK
}

func (s *server) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }

func (s *server) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (s *server) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	n, err := s.image.readAt(s.image.nodes[in.NodeId], buffer[:in.Size], int64(in.Offset))
	if err != nil {
		s.failed(err)
		return nil, fuse.EIO
	}
	return fuse.ReadResultData(buffer[:n]), fuse.OK
}

func (s *server) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if s.kernel.SupportsVersion(7, 29) { // An older kernel would pass the error on to the job.
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

// entries yields a folder's from where the kernel left off.
func (s *server) entries(in *fuse.ReadIn) iter.Seq[fuse.DirEntry] {
	folder := s.image.nodes[in.NodeId]
	return func(yield func(fuse.DirEntry) bool) {
		for at := in.Offset; at < uint64(len(folder.listing))+2; at++ {
			name, child := strings.Repeat(".", int(min(at, 1))+1), folder
			if at >= 2 {
				name = folder.listing[at-2]
				child = s.image.byFile[folder.Children[name]]
			}
			if !yield(fuse.DirEntry{Name: name, Ino: child.number, Mode: fileTypes[child.Header.Typeflag], Off: at + 1}) {
				return
			}
		}
	}
}

func (s *server) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	for entry := range s.entries(in) {
		if !out.AddDirEntry(entry) {
			break
		}
	}
	return fuse.OK
}

func (s *server) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	for entry := range s.entries(in) {
		found := out.AddDirLookupEntry(entry)
		if found == nil {
			break
		}
		s.enter(in.NodeId, entry.Name, found)
	}
	return fuse.OK
}

func (s *server) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	value, has := s.image.nodes[in.NodeId].Header.PAXRecords[xattrPrefix+name]
	if !has {
		return 0, fuse.ENOATTR
	}
	return answer(dest, value)
}

func (s *server) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	var names strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s.image.nodes[in.NodeId].Header.PAXRecords)) {
		names.WriteString(strings.TrimPrefix(key, xattrPrefix) + "\x00")
	}
	return answer(dest, names.String())
}

func answer(dest []byte, value string) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

func (s *server) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	out.Bsize, out.NameLen = 4096, 255
	return fuse.OK
}
