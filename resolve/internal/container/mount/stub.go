package mount

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/dockerapi"
)

// engineLimit keeps an engine that hangs from holding up a clean-up.
const engineLimit = 15 * time.Second

// stub is the image in the engine that a home's files tell of.
type stub struct {
	api    *client.Client
	home   home
	id     string // empty if it has not been loaded
	folder string // of its layer
}

func stubOf(h home) (*stub, error) {
	api, err := dockerapi.New()
	if err != nil {
		return nil, err
	}
	return &stub{api: api, home: h, id: h.read(imageFile), folder: h.read(folderFile)}, nil
}

func (s *stub) markerName() string {
	return ".imgkey-" + s.home.Name
}

// prepare puts the stub in the engine. It keeps that of a server which was killed, for the sake of its containers.
func (s *stub) prepare(ctx context.Context, manifest *cache.Image) error {
	s.killContainers(ctx)
	detachDead()
	if s.id != "" && s.isBare() && s.name(ctx) == nil {
		return nil
	}
	return s.load(ctx, manifest)
}

// isBare reports whether the layer's folder is there, with nothing mounted over it.
func (s *stub) isBare() bool {
	err := asRoot(func() error {
		_, err := os.Lstat(filepath.Join(s.folder, s.markerName()))
		return err
	})
	return err == nil
}

func (s *stub) name(ctx context.Context) error {
	_, err := s.api.ImageTag(ctx, client.ImageTagOptions{Source: s.id, Target: s.home.ref()})
	return err
}

func (s *stub) load(ctx context.Context, manifest *cache.Image) error {
	info, err := s.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return err
	}
	if dockerapi.Has(info, "userns", "rootless", "selinux") {
		return errors.New("the engine maps owners or labels files, which a lazy image does not")
	}
	docker, err := engine.Connect(ctx)
	if err != nil {
		return err
	}
	m := marker{name: s.markerName(), content: rand.Text()}
	image, err := stubImage(ctx, manifest, m)
	if err != nil {
		return err
	}
	if err := docker.Load(ctx, cache.ParseRef(s.home.ref()), image, s.home.path()); err != nil {
		return err
	}
	loaded, err := s.api.ImageInspect(ctx, s.home.ref())
	if err != nil {
		return err
	}
	s.id = loaded.ID
	if err := s.home.write(imageFile, s.id); err != nil {
		return err
	}

	err = asRoot(func() (err error) {
		where := storageOf(loaded)
		if s.folder, err = where.find(m); err != nil {
			return err
		}
		return where.spoil(s.folder, m, image.Layers[0])
	})
	if err != nil {
		return err
	}
	return s.home.write(folderFile, s.folder)
}

func storageOf(image client.ImageInspectResult) storage {
	if image.GraphDriver != nil && image.GraphDriver.Data["UpperDir"] != "" {
		return storage{folders: []string{image.GraphDriver.Data["UpperDir"]}}
	}
	return containerdStorage()
}

// checkSeen returns an error unless the engine sees the mount.
func (s *stub) checkSeen(ctx context.Context) error {
	_, err := dockerapi.ReadFile(ctx, s.api, s.id, "/"+s.markerName())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	default:
		return errors.New("the engine does not see this process's mounts")
	}
}

// isNamed reports whether the stub still has its name. It loses it to `docker rmi`, or to the whole image.
func (s *stub) isNamed(ctx context.Context) (bool, error) {
	named, err := s.api.ImageInspect(ctx, s.home.ref())
	if cerrdefs.IsNotFound(err) {
		return false, nil
	}
	return named.ID == s.id, err
}

// containers returns those of the stub and of the images that were made from it, running or not.
func (s *stub) containers(ctx context.Context) ([]container.Summary, error) {
	if s.id == "" {
		return nil, nil
	}
	ofStub := client.Filters{}.Add("ancestor", s.id)
	list, err := s.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ofStub})
	return list.Items, err
}

func isRunning(c container.Summary) bool {
	return c.State == container.StateRunning || c.State == container.StatePaused || c.State == container.StateRestarting
}

// killContainers is for when their files can no longer be read. They are not removed, since they may hold data.
func (s *stub) killContainers(ctx context.Context) {
	containers, _ := s.containers(ctx) // An engine that does not answer cannot be told to kill.
	for _, c := range containers {
		if isRunning(c) {
			_, _ = s.api.ContainerKill(ctx, c.ID, client.ContainerKillOptions{}) // It may just have ended.
		}
	}
}

// retire is for a stub whose mount is gone. It reports whether the stub is gone too: it stays while it has containers.
func (s *stub) retire(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), engineLimit)
	defer cancel()
	if s.id == "" {
		// A kill may have come between the load and the note of it. Earlier releases kept no such note.
		loaded, err := s.api.ImageInspect(ctx, s.home.ref())
		if err != nil {
			return cerrdefs.IsNotFound(err)
		}
		s.id = loaded.ID
	}
	s.killContainers(ctx)

	if !s.isUnused(ctx) {
		return false
	}
	return s.remove(ctx) == nil
}

func (s *stub) isUnused(ctx context.Context) bool {
	containers, err := s.containers(ctx)
	return err == nil && len(containers) == 0
}

func (s *stub) remove(ctx context.Context) error {
	image, err := s.api.ImageInspect(ctx, s.id)
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, name := range append(image.RepoTags, s.id) {
		_, err := s.api.ImageRemove(ctx, name, client.ImageRemoveOptions{})
		// An image that was made from the stub holds on to it, and the engine removes both together.
		if err != nil && !cerrdefs.IsNotFound(err) && !cerrdefs.IsConflict(err) {
			return err
		}
	}
	return nil
}
