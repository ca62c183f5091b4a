package testbed

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

var busybox = sync.OnceValue(func() v1.Image {
	program := Must(os.ReadFile("/bin/busybox"))
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	add := func(header tar.Header, content []byte) {
		header.Size = int64(len(content))
		Must(0, archive.WriteHeader(&header))
		Must(archive.Write(content))
	}
	add(tar.Header{Name: "bin/", Mode: 0o755}, nil)
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, nil)
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, program)
	for applet := range strings.FieldsSeq(string(Must(exec.CommandContext(context.Background(), "/bin/busybox", "--list").Output()))) {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	Must(0, archive.Close())
	layer := Must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching))
	image := Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{"PATH=/bin"}},
	}))
	return Must(mutate.AppendLayers(image, layer))
})

// PushBusybox puts a tiny base image with a shell in the registry, and returns its reference.
func (r *Registry) PushBusybox(tb testing.TB) string {
	tb.Helper()
	ref := r.Host + "/base/busybox:1"
	Check(tb, remote.Write(Must(name.ParseReference(ref)), busybox(), remote.WithContext(tb.Context())))
	return ref
}
