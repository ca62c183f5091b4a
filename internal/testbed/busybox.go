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

// hostBusybox is linked statically, so it needs nothing else in an image.
const hostBusybox = "/bin/busybox"

var busyboxImage = sync.OnceValue(newBusyboxImage)

// PushBusybox puts a tiny base image with a shell in the registry, and returns its reference.
func (r *Registry) PushBusybox(tb testing.TB) string {
	tb.Helper()
	ref := r.Host + "/base/busybox:1"
	err := remote.Write(Must(name.ParseReference(ref)), busyboxImage(), remote.WithContext(tb.Context()))
	Check(tb, err)
	return ref
}

func newBusyboxImage() v1.Image {
	tmp := Folder("tmp")
	tmp.Mode = 0o1777
	program := File("bin/busybox", string(Must(os.ReadFile(hostBusybox))))
	program.Mode = 0o755
	entries := []TarEntry{Folder("bin"), tmp, program}

	applets := Must(exec.CommandContext(context.Background(), hostBusybox, "--list").Output())
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet == "busybox" {
			continue
		}
		link := tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}
		entries = append(entries, TarEntry{Header: link})
	}
	return ImageOf(entries)
}
