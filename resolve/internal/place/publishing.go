package place

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
)

// Publishing is a registry that is written too. What it fails to take stays on this machine for the next run.
type Publishing struct {
	Registry
	publish.Publisher
	Machine Machine
}

// Stat implements flow.Lookup. It asks beside for the tag that Settle has to see, which saves a hit a round trip.
func (p Publishing) Stat(ctx context.Context, t target.Target) (flow.Found, error) {
	if t.Part != "" {
		return p.Registry.Stat(ctx, t)
	}
	last := make(chan string, 1)
	go func() {
		defer close(last)
		if digest, err := p.Client.Head(ctx, t.In(p.Name).Last()); err == nil {
			last <- digest.String()
		}
	}()
	found, err := p.Registry.Stat(ctx, t)
	found.Last = <-last
	return found, err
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
	if found.New {
		p.remember(t, a.Meta(), found, inEngine)
	}
	_, inRegistry := artifact.Address(a)
	if err == nil || found.New || inRegistry || errors.Is(err, target.ErrOtherKey) {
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
			p.Machine.Index.Record(registryEntry(ref, ref.Tag, a.Meta()))
			return nil
		}
	}
	_, err := Store{p.Machine}.Put(ctx, t, a, flow.KeepFirst)
	return err
}

// remember lets another name of the key find the published image, and pull know the engine's copy for it.
func (p Publishing) remember(t target.Target, meta cache.Meta, found flow.Found, inEngine bool) {
	if entry, ok := p.Machine.entry(index.Engine, t); ok && inEngine {
		entry.Digest = found.Digest
		p.Machine.Index.Record(entry)
	}
	meta.Inputs = nil
	p.Machine.Index.Record(registryEntry(t.Ref, found.Digest, meta))
}

func registryEntry(ref cache.Ref, digest string, meta cache.Meta) index.Entry {
	return index.Entry{Place: index.Registry, Ref: ref.String(), Digest: digest, Used: time.Now(), Meta: meta}
}
