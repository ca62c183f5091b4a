package resolve

import (
	"context"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/resolve/internal/compare"
)

// Difference is how one image differs from another: in inputs, config, packages, and files by folder.
type Difference = compare.Difference

// Compare tells how two images differ, and downloads only what it must read. Each is a reference, an image of the
// checkout, or IMAGE@REVISION. A revision alone is one of the other side's image, or of the only one.
func (r *Resolver) Compare(ctx context.Context, before, after string) (Difference, error) {
	implied := r.imageAmong(before, after)
	older, err := r.openNamed(ctx, before, implied)
	if err != nil {
		return Difference{}, err
	}
	defer older.close()
	newer, err := r.openNamed(ctx, after, implied)
	if err != nil {
		return Difference{}, err
	}
	defer newer.close()

	difference, err := compare.Manifests(ctx, r.registry, older.manifest, newer.manifest)
	if err != nil {
		return Difference{}, err
	}
	difference.Before = older.ref.String()
	difference.After = newer.ref.String()
	difference.Inputs = compare.Inputs(older.meta.Inputs, newer.meta.Inputs)
	return difference, nil
}

// imageAmong returns the image that one side of a comparison names, if one does.
func (r *Resolver) imageAmong(sides ...string) string {
	for _, side := range sides {
		if id, _, _ := strings.Cut(side, "@"); slices.Contains(r.Names(), id) {
			return id
		}
	}
	return ""
}
