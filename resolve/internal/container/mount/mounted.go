package mount

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"sync/atomic"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

const (
	// patienceFactor multiplies a request's timeout, to give how long a job waits for a registry that is away.
	patienceFactor = 3
	// killGrace lets a kill arrive before the error does, which a job might ignore and then end well.
	killGrace = time.Second
)

// mounted is an image's files on its stub. The server's lock guards the fields that are not atomic.
type mounted struct {
	stub      *stub
	log       *ui.Log
	unmounted func() // is called once the kernel has let go of the mount

	folder  lazy.Folder
	release func() // of the folder
	image   *lazy.Image
	learner *learner

	open        atomic.Bool
	connections atomic.Int32                    // to the kernel
	registry    atomic.Pointer[registry.Client] // of the latest visitor
	failure     atomic.Pointer[failure]         // the latest
	untold      atomic.Pointer[failure]         // the same, until a visitor has been told of it
}

// tally is what has happened to a mount so far.
type tally struct {
	fetched int64
	failure *failure
}

func (m *mounted) tally() tally {
	if m.image == nil {
		return tally{}
	}
	return tally{fetched: m.image.Fetched(), failure: m.failure.Load()}
}

func (m *mounted) isOpen() bool {
	return m.open.Load()
}

// ReadRange implements lazy.Registry.
func (m *mounted) ReadRange(ctx context.Context, repo string, blob v1.Descriptor, start, end int64, w io.Writer) error {
	return m.registry.Load().ReadRange(ctx, repo, blob, start, end, w)
}

// offer makes the image ready for a visitor's job.
func (m *mounted) offer(ctx context.Context, request Request) error {
	request.Registry.Log = m.log
	m.registry.Store(registry.New(request.Registry))
	if !m.isOpen() {
		return m.setUp(ctx, request)
	}

	if err := m.stub.name(ctx); err != nil {
		return err
	}
	if m.stub.isBare() { // An engine takes off all mounts in its folder when it restarts.
		if err := m.mount(ctx); err != nil {
			return err
		}
	}
	m.folder.Touch()
	m.image.Distrust()
	m.learner.visit(ctx, request)
	return nil
}

// setUp reads the tables of contents and the profile while the engine takes the stub.
func (m *mounted) setUp(ctx context.Context, request Request) (err error) {
	dir := m.stub.home.Dir
	m.folder = lazy.FolderOf(dir, request.Manifest)
	m.release, err = m.folder.Use(ctx, dir, request.About)
	if err != nil {
		return err
	}
	client := m.registry.Load()
	found := make(chan profile.Profile, 1)
	go func() { found <- findProfile(ctx, client, m.folder, request) }()
	manifest, err := client.Get(ctx, cache.Ref{Repo: request.Repo}.At(request.Manifest))
	if err != nil {
		return err
	}

	var steps errgroup.Group
	steps.Go(func() error { return m.stub.prepare(ctx, manifest) })
	steps.Go(func() (err error) {
		m.image, err = lazy.Open(ctx, manifest, lazy.Options{
			Registry: m,
			Folder:   m.folder,
			Quota:    lazy.NewQuota(dir, request.CacheLimit),
			Patience: patienceFactor * client.Options().Timeout,
		})
		if err != nil {
			return err
		}
		m.learner = newLearner(m, request, <-found)
		return nil
	})
	if err := steps.Wait(); err != nil {
		return err
	}
	if err := m.mount(ctx); err != nil {
		return err
	}
	m.open.Store(true)
	go debug.FreeOSMemory() // Parsing the tables took several times what stays.
	return nil
}

func (m *mounted) mount(ctx context.Context) error {
	var serve func()
	err := asRoot(func() (err error) {
		serve, err = m.image.Mount(m.stub.folder, func(cause error) { m.fail(ctx, cause) })
		return err
	})
	if err != nil {
		return fmt.Errorf("FUSE cannot be mounted: %w", err)
	}
	m.connections.Add(1)
	go func() {
		serve()
		if m.connections.Add(-1) == 0 {
			m.unmounted()
		}
	}()
	return m.stub.checkSeen(ctx)
}

// fail kills the image's containers, since a job that goes on without a file may give a wrong result.
func (m *mounted) fail(ctx context.Context, cause error) {
	m.log.Errorf("killing the image's containers, because a file could not be fetched: %v", cause)
	f := failureOf(cause)
	m.failure.Store(f)
	m.untold.Store(f)
	go m.stub.killContainers(ctx) // A process does not die while it waits for our answer.
	time.Sleep(killGrace)
}

// detach takes the mount off, if it is still this server's.
func (m *mounted) detach() {
	if m.connections.Load() > 0 && !m.stub.isBare() {
		detach(m.stub.folder)
	}
}

// close reports whether nothing is left of the stub.
func (m *mounted) close(ctx context.Context) bool {
	m.detach()
	retired := m.stub.retire(ctx)
	if m.image != nil {
		m.image.Close()
	}
	if m.release != nil {
		m.release()
	}
	return retired
}
