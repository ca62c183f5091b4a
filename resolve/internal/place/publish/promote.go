package publish

import (
	"context"
	"fmt"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// Promote copies a published image into a registry under the same digest, with all that is attached to it.
// A later build that the registry has, of the image or of a parent, refuses it unless mode is flow.Replace.
func (p Publisher) Promote(
	ctx context.Context, t target.Target, a artifact.Artifact, to string, mode flow.Mode,
) (flow.Found, error) {
	t = t.In(to)
	if err := t.Admit(a.Meta().Key); err != nil {
		return flow.Found{}, err
	}
	image, err := a.Open(ctx)
	if err != nil {
		return flow.Found{}, err
	}
	if err := p.Registry.CheckPush(ctx, t.Ref.Repo); err != nil {
		return flow.Found{}, err
	}
	leave, err := p.Gate.Enter(ctx, t, flow.Turn{Purpose: flow.Work})
	if err != nil {
		return flow.Found{}, err
	}
	defer leave()

	current, err := p.repo(t.Ref.Repo).Current(ctx, t.Ref.Tag)
	if err != nil {
		return flow.Found{}, err
	}
	if mode != flow.Replace {
		if err := p.refuseEarlier(ctx, t, image, current, to); err != nil {
			return flow.Found{}, err
		}
	}
	tags, err := p.tagsOfNew(ctx, t, image.Meta())
	if err != nil {
		return flow.Found{}, err
	}
	move := published.Move{To: image, Why: published.Promotion, Source: image, Tags: tags}
	if current != nil && current.Digest() != image.Digest() {
		move.From = current
	}
	return p.move(ctx, t.Ref, move)
}

func (p Publisher) refuseEarlier(ctx context.Context, t target.Target, image, current *cache.Image, to string) error {
	if current != nil && current.Meta().BuildTime().After(image.Meta().BuildTime()) {
		return fmt.Errorf("%s has a later build of this key: pass --force to replace that", t.Ref)
	}
	lineage := lineageOf(image)
	for _, parent := range t.Parents {
		ref := parent.In(to).Ref
		there, err := p.repo(ref.Repo).Current(ctx, ref.Tag)
		if err != nil {
			return err
		}
		if there != nil && lineage.OnOtherBuild(lineageOf(there)) && !lineage.OnLaterBuild(lineageOf(there)) {
			return fmt.Errorf("%s has a later build of its parent %s: pass --force to replace that", ref, parent.ID())
		}
	}
	return nil
}

func lineageOf(image *cache.Image) artifact.Lineage { return artifact.LineageOf(artifact.Read(image)) }
