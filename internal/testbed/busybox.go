package testbed

import (
	"archive/tar"
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

var busybox = sync.OnceValue(func() v1.Image {
	program, tmp := File("bin/busybox", string(Must(os.ReadFile("/bin/busybox")))), Folder("tmp")
	program.Mode, tmp.Mode = 0o755, 0o1777
	entries := []TarEntry{Folder("bin"), tmp, program}
	for applet := range strings.FieldsSeq(string(Must(exec.CommandContext(context.Background(), "/bin/busybox", "--list").Output()))) {
		if applet != "busybox" {
			entries = append(entries, TarEntry{Header: tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}})
		}
	}
	return ImageOf(entries)
})

// PushBusybox puts a tiny base image with a shell in the registry, and returns its reference.
func (r *Registry) PushBusybox(tb testing.TB) string {
	tb.Helper()
	ref := r.Host + "/base/busybox:1"
	Check(tb, remote.Write(Must(name.ParseReference(ref)), busybox(), remote.WithContext(tb.Context())))
	return ref
}
