package project

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// stamp renders labels or annotations, which like tags may hold the commit.
func (p *Project) stamp(ctx context.Context, image *cell, texts map[string]config.Text) (map[string]string, error) {
	stamps := map[string]string{}
	for name, text := range texts {
		var err error
		if stamps[name], err = p.expandText(text, p.tagData(ctx, image)); err != nil {
			return nil, err
		}
	}
	return stamps, nil
}

// Annotations returns those that the config gives a target's manifest. It is safe for concurrent use.
func (p *Project) Annotations(ctx context.Context, t target.Target) (map[string]string, error) {
	return p.stamp(ctx, p.keyed[t.ID()], p.keyed[t.ID()].spec.Annotations)
}

// settings returns the way to all that a builder is told beside the key. Only a build pays for finding it out.
func (p *Project) settings(image *cell) func(context.Context) (build.Settings, error) {
	return func(ctx context.Context) (_ build.Settings, err error) {
		spec := image.spec
		s := build.Settings{
			Secrets: values(spec.Secrets), SSH: values(spec.SSH), CacheFrom: values(spec.CacheFrom), CacheTo: values(spec.CacheTo),
			Network: spec.Network.Value, ShmSize: spec.ShmSize.Value, Allow: values(spec.Allow), AddHost: values(spec.AddHost), Ulimit: values(spec.Ulimit),
		}
		if s.Uncached = values(spec.NoCache); slices.Contains(s.Uncached, config.AllStages) {
			s.Uncached, s.NoCache = nil, true
		}
		if s.Labels, err = p.stamp(ctx, image, spec.Labels); err != nil {
			return s, err
		}
		if theirs := p.adopted.images[image.Name].Credentials; theirs != nil {
			secrets, ssh, err := theirs(ctx)
			s.Secrets, s.SSH = append(secrets, s.Secrets...), append(ssh, s.SSH...)
			return s, err
		}
		return s, nil
	}
}

func checkAnnotations(annotations map[string]config.Text) error {
	for name, text := range annotations {
		if strings.HasPrefix(name, "imgkey.") {
			return text.Errorf("the annotation %s starts as imgkey's own do: choose another name", name)
		}
	}
	return nil
}

// attestations returns the values of BuildKit's --attest.
func attestations(spec config.Image) (all []string, err error) {
	for _, kind := range []config.Named[string]{{Name: spec.SBOM, Value: "sbom"}, {Name: spec.Provenance, Value: "provenance"}} {
		if strings.Contains(kind.Name.Value, "=") {
			all = append(all, "type="+kind.Value+","+kind.Name.Value)
		} else if on, err := kind.Name.Switch(kind.Value); err != nil {
			return nil, fmt.Errorf("%w, or BuildKit's options such as mode=max", err)
		} else if on {
			all = append(all, "type="+kind.Value)
		}
	}
	return all, nil
}
