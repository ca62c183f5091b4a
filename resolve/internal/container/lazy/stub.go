package lazy

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/scratch"
)

// mountFile names, in a stub's own folder, the engine's folder that may have been mounted on.
const mountFile = "mount"

// Stub is an image in the engine with the config of another, and one layer of one file that no other image has.
type Stub struct {
	Ref string

	api    *client.Client
	own    *scratch.Dir
	failed atomic.Pointer[error]
}

func stubAt(api *client.Client, dir cachedir.Dir, own *scratch.Dir) *Stub {
	return &Stub{Ref: cachedir.StubRepo + ":" + dir.ID() + "-" + filepath.Base(own.Path), api: api, own: own}
}

func (s *Stub) marker() string { return ".imgkey-" + filepath.Base(s.own.Path) }

// Possible says what keeps this process from mounting an image.
func Possible() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("a lazy start takes root on Linux")
	}
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return errors.New("this machine has no /dev/fuse")
	}
	return nil
}

// NewStub puts a stub for a manifest in the engine. The caller closes it.
func NewStub(ctx context.Context, docker *engine.Engine, dir cachedir.Dir, manifest *cache.Image) (*Stub, error) {
	api, err := dockerapi.New()
	if err != nil {
		return nil, err
	}
	own, err := scratch.New(dir.Path(cachedir.Mounts))
	if err != nil {
		return nil, err
	}
	s := stubAt(api, dir, own)
	image, err := s.image(ctx, manifest)
	if err == nil {
		err = docker.Load(ctx, cache.ParseRef(s.Ref), image, own.Path)
	}
	if err == nil {
		err = s.findFolder(ctx)
	}
	if err != nil {
		_ = s.Close(ctx) // Nothing has run.
		return nil, err
	}
	return s, nil
}

func (s *Stub) image(ctx context.Context, like *cache.Image) (*cache.Image, error) {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	if err := errors.Join(archive.WriteHeader(&tar.Header{Name: s.marker(), Mode: 0o600}), archive.Close()); err != nil {
		return nil, err
	}
	layer := cache.BytesBlob(types.OCIUncompressedLayer, content.Bytes())
	// As JSON, so that settings unknown to us survive.
	var fields map[string]json.RawMessage
	config, err := like.Config.Bytes(ctx)
	if err := cmp.Or(err, json.Unmarshal(config, &fields)); err != nil {
		return nil, err
	}
	delete(fields, "history")
	fields["rootfs"], _ = json.Marshal(v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}}) // It holds only strings.
	config, err = json.Marshal(fields)
	return cache.Image{MediaType: types.OCIManifestSchema1, Config: cache.BytesBlob(types.OCIConfigJSON, config), Layers: []cache.Blob{layer}}.Sealed(), err
}

// findFolder notes where the engine has unpacked the layer. Only a folder with the marker in it can be that.
func (s *Stub) findFolder(ctx context.Context) error {
	info, err := s.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return err
	}
	if dockerapi.Has(info, "userns", "rootless", "selinux") {
		return errors.New("the engine maps owners or labels files, which a lazy image does not")
	}
	found, err := s.api.ImageInspect(ctx, s.Ref)
	if err != nil {
		return err
	}
	var folders []string
	if found.GraphDriver != nil && found.GraphDriver.Data["UpperDir"] != "" {
		folders = []string{found.GraphDriver.Data["UpperDir"]}
	} else {
		for _, root := range []string{filepath.Join(info.Info.DockerRootDir, "containerd/daemon"), "/var/lib/containerd"} {
			snapshots, _ := filepath.Glob(root + "/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs") // With none, it says so below.
			folders = append(folders, snapshots...)
		}
	}
	for _, folder := range folders {
		if _, err := os.Lstat(filepath.Join(folder, s.marker())); err == nil {
			return os.WriteFile(filepath.Join(s.own.Path, mountFile), []byte(folder), 0o600)
		}
	}
	return errors.New("the engine's files are out of this process's sight, as a remote engine's are")
}

// Mount makes an image's files the stub's. If some cannot be fetched, the stub's containers are killed.
func (s *Stub) Mount(ctx context.Context, image *Image) error {
	folder, err := os.ReadFile(filepath.Join(s.own.Path, mountFile))
	if err != nil {
		return err
	}
	err = serve(image, string(folder), func(cause error) {
		if s.failed.CompareAndSwap(nil, &cause) {
			image.stop()                                      // The other reads need not wait for their own failures.
			go s.removeContainers(context.WithoutCancel(ctx)) // A process does not die while it waits for our answer.
		}
	})
	if err != nil {
		return fmt.Errorf("FUSE cannot be mounted: %w", err)
	}
	if _, err = dockerapi.ReadFile(ctx, s.api, s.Ref, "/"+s.marker()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, errors.New("the engine does not see this process's mounts"))
}

func (s *Stub) removeContainers(ctx context.Context) {
	list, _ := s.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("ancestor", s.Ref)})
	for _, container := range list.Items {
		_ = dockerapi.Remove(ctx, s.api, container.ID) // The engine may be at it already.
	}
}

// Close removes the stub, with its mount and its containers. It returns why a read failed, if one did.
func (s *Stub) Close(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	s.removeContainers(ctx)
	if folder, err := os.ReadFile(filepath.Join(s.own.Path, mountFile)); err == nil {
		detach(string(folder))
	}
	if _, err := s.api.ImageRemove(ctx, s.Ref, client.ImageRemoveOptions{Force: true}); err == nil || cerrdefs.IsNotFound(err) {
		s.own.Remove()
	} else {
		s.own.Release() // The next command tries again.
	}
	if cause := s.failed.Load(); cause != nil {
		return *cause
	}
	return nil
}

// sweepLimit keeps an engine that hangs from holding up a command that has no need of it.
const sweepLimit = 15 * time.Second

// Sweep closes the stubs of processes that were killed.
func Sweep(ctx context.Context, dir cachedir.Dir) {
	entries, _ := os.ReadDir(dir.Path(cachedir.Mounts)) // The area is made when it is first used.
	for _, entry := range entries {
		own, abandoned := scratch.Claim(dir.Path(cachedir.Mounts, entry.Name()))
		if api, err := dockerapi.New(); abandoned && err == nil {
			closed := make(chan error, 1)
			go func() { closed <- stubAt(api, dir, own).Close(ctx) }()
			select {
			case <-closed:
			case <-time.After(sweepLimit):
			}
		}
	}
}
