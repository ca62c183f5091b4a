package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/container/mount"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// A lazy image's files are served by a second process of the program that imports this package. That process must
// not get as far as the program's own main function, which knows nothing of it.
func init() {
	if mount.IsServer() {
		os.Exit(mount.Main())
	}
}

// The defaults of LazyOptions.
const (
	DefaultLazyCacheSize = lazy.DefaultLimit
	DefaultLazyIdle      = mount.DefaultIdle
)

// LazyOptions are the settings of the process that serves a lazy image's files.
type LazyOptions struct {
	Sudo      bool          // if the caller is not root, start it through `sudo -n`
	CacheSize int64         // bounds what all lazy images keep on disk
	Idle      time.Duration // end it, and remove the image, once no container has run for so long
}

// errPullSilently means that there is no use in a lazy start, or that the pull has more to say of what is wrong.
var errPullSilently = errors.New("it is to be pulled")

// lazyJob is what a mount is wanted for.
type lazyJob struct {
	command []string // nil if the caller starts its containers itself
	noPush  bool
}

// mountLazily returns nil if the image is to be pulled instead, having said why unless there is nothing to fetch.
func (r *Resolver) mountLazily(ctx context.Context, t target.Target, job lazyJob) (*mount.Visit, Result) {
	visit, result, err := r.mount(ctx, t, job)
	if err != nil && !errors.Is(err, errPullSilently) && ctx.Err() == nil {
		r.log.Warnf("%s: pulling it whole, because %v", t.ID(), err)
	}
	return visit, result
}

func (r *Resolver) mount(ctx context.Context, t target.Target, job lazyJob) (*mount.Visit, Result, error) {
	image, manifest, err := r.findUnpulled(ctx, t)
	if err != nil {
		return nil, Result{}, err
	}
	if !lazy.IsPrepared(manifest) {
		return nil, Result{}, errors.New("its layers have no tables of contents: " +
			"set `lazy: true` on it in imgkey.yaml, and resolve it with no tree-hash tag")
	}
	visit, err := mount.Attach(ctx, r.machine.Dir, r.mountRequest(ctx, t, image, manifest, job), r.lazy.Sudo)
	if err != nil {
		return nil, Result{}, err
	}
	if visit.Earlier != nil {
		r.log.Warnf("%s: earlier containers were killed, because a file could not be fetched: %v", t.ID(), visit.Earlier)
	}

	held := t.Holding(image.Meta().Key)
	if err := r.nameStub(ctx, t, held, visit.Ref, image); err != nil {
		_, _ = visit.End(ctx) // Nothing has run.
		return nil, Result{}, err
	}
	held.Key = cmp.Or(held.Key, t.Key)
	result := resultOf(held, Hit, flow.Found{Ref: cache.ParseRef(visit.Ref), Digest: image.Digest().String()})
	result.Lazy = true
	return visit, result, nil
}

// findUnpulled returns a target's published image, and its manifest for this machine, unless the engine has that.
func (r *Resolver) findUnpulled(ctx context.Context, t target.Target) (image, manifest *cache.Image, err error) {
	if _, err := r.machine.Connect(ctx); err != nil {
		return nil, nil, errPullSilently
	}
	found, err := flow.Get(ctx, r.registries(), t)
	if err != nil {
		return nil, nil, errPullSilently
	}
	defer found.Close()
	image, err = found.Open(ctx)
	if err != nil {
		return nil, nil, err
	}
	manifest, err = place.Choose(image, r.machine.Platform)
	if err != nil {
		return nil, nil, err
	}
	if r.engine().Has(ctx, t, image, manifest) {
		return nil, nil, errPullSilently
	}
	return image, manifest, nil
}

func (r *Resolver) mountRequest(
	ctx context.Context, t target.Target, image, manifest *cache.Image, job lazyJob,
) mount.Request {
	about := lazy.About{
		Ref:    t.Ref.String(),
		Digest: image.Digest().String(),
		Meta:   image.Meta(),
		Owner:  r.project.LocalOwner(ctx),
	}
	about.Meta.Inputs = nil
	for _, layer := range manifest.Layers {
		about.Layers = append(about.Layers, layer.Descriptor)
	}

	request := mount.Request{
		Repo:     manifest.Config.Repo,
		Manifest: manifest.Digest(),
		About:    about,
		Registry: r.registry.Options(),
		Series: profile.Series{
			Repos:    r.registryNames().Repos(t.Name),
			Variant:  t.Variant,
			Platform: manifest.Platform,
		},
		Command:    job.command,
		CacheLimit: cmp.Or(r.lazy.CacheSize, DefaultLazyCacheSize),
		Idle:       cmp.Or(r.lazy.Idle, DefaultLazyIdle),
	}
	if r.online() && !job.noPush {
		request.Owner = new(r.project.Origin(ctx).Meta())
	}
	return request
}

func (r *Resolver) nameStub(ctx context.Context, asked, held target.Target, stub string, image *cache.Image) error {
	if err := r.engine().RecordStub(ctx, stub, image); err != nil {
		return fmt.Errorf("finding %s in the engine: %w", stub, err)
	}
	if !r.isThisCheckouts(asked, held) {
		return nil
	}
	return r.engine().NameStub(ctx, held, stub, r.project.Nickname())
}
