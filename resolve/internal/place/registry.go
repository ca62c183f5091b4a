// Package place has the places that keep images: a registry, the engine and the local store. It alone writes the
// index. It knows nothing of the config or of git.
package place

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
)

// Registry is a registry that is only read.
type Registry struct{ Client *registry.Client }

// Stat implements flow.Place, with one HEAD.
func (r Registry) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	digest, err := r.Client.Head(ctx, t.Ref)
	if err != nil {
		return flow.Found{}, err
	}
	return flow.Found{Ref: t.Ref, Digest: digest.String()}, nil
}

// Get implements flow.Source.
func (r Registry) Get(ctx context.Context, t target.Target) (artifact.Artifact, error) {
	image, err := r.Client.Get(ctx, t.Ref)
	if err != nil {
		return nil, err
	}
	return artifact.Read(image), cache.CheckKey(t.Ref, image.Meta().Key)
}

// Put implements flow.Place, by refusing.
func (Registry) Put(_ context.Context, t target.Target, _ artifact.Artifact, _ flow.Mode) (flow.Found, error) {
	return flow.Found{}, fmt.Errorf("%s is only read", t.Ref.Repo)
}

// Publishing is a registry that is written too. What it fails to take stays on this machine for the next run.
type Publishing struct {
	Registry
	publish.Publisher
	Machine Machine
}

// Put implements flow.Place.
func (p Publishing) Put(ctx context.Context, t target.Target, a artifact.Artifact, mode flow.Mode) (flow.Found, error) {
	_, inEngine := artifact.EngineImage(a)
	if inEngine {
		if _, err := p.Machine.Put(ctx, t, a, flow.KeepFirst); err != nil {
			return flow.Found{}, err
		}
	}
	found, err := p.Publisher.Put(ctx, t, a, mode)
	if err == nil {
		p.remember(t, a.Meta(), found, inEngine)
		return found, nil
	}
	if _, inRegistry := artifact.Address(a); inRegistry || errors.Is(err, target.ErrOtherKey) {
		return found, err
	}
	if !inEngine {
		if keepErr := p.keep(context.WithoutCancel(ctx), t, a); keepErr != nil {
			return found, errors.Join(err, keepErr)
		}
	}
	if mode == flow.Replace {
		return found, err // The next run would hit the old image.
	}
	return found, fmt.Errorf("%w\nthe image is kept: the next run on this machine publishes it without building", err)
}

func (p Publishing) keep(ctx context.Context, t target.Target, a artifact.Artifact) error {
	if salvager, ok := a.(artifact.Salvager); ok {
		if ref, kept := salvager.Salvage(ctx); kept {
			p.Machine.Index.Record(index.Entry{Place: index.Registry, Ref: ref.String(), Digest: ref.Tag, Used: time.Now(), Meta: a.Meta()})
			return nil
		}
	}
	_, err := Store{p.Machine}.Put(ctx, t, a, flow.KeepFirst)
	return err
}

// remember lets a twin find the published image, and pull know the engine's copy for it.
func (p Publishing) remember(t target.Target, meta cache.Meta, found flow.Found, inEngine bool) {
	if entry, ok := p.Machine.entry(index.Engine, t); ok && inEngine && found.New {
		entry.Digest = found.Digest
		p.Machine.Index.Record(entry)
	}
	if meta.Inputs = nil; found.New {
		p.Machine.Index.Record(index.Entry{Place: index.Registry, Ref: t.Ref.String(), Digest: found.Digest, Used: time.Now(), Meta: meta})
	}
}

// Twins finds a key's image under another name in the same registry, from where it is mounted and not packed again.
type Twins struct {
	Client   *registry.Client
	Registry string
	Index    *index.Index
	Siblings map[hashing.Key][]cache.Ref // the references of the run's targets
}

// Get implements flow.Source. It returns the twin that was built last.
func (w Twins) Get(ctx context.Context, t target.Target) (newest artifact.Artifact, err error) {
	refs := slices.Clone(w.Siblings[t.Key])
	for _, entry := range w.Index.Find(t.Key) {
		if ref := cache.ParseRef(entry.Ref); entry.Place == index.Registry && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, ref := range refs {
		if ref == t.Ref || t.Labelled && ref.Repo != t.Ref.Repo || !strings.HasPrefix(ref.Repo, w.Registry+"/") {
			continue
		}
		image, err := w.Client.Get(ctx, ref) // A twin that cannot be read is no copy.
		if err == nil && image.Meta().Key == t.Key && (newest == nil || image.Meta().BuildTime().After(newest.Meta().BuildTime())) {
			newest = artifact.Read(image)
		}
	}
	if newest == nil {
		return nil, cmp.Or(context.Cause(ctx), cache.ErrNotFound)
	}
	return newest, nil
}
