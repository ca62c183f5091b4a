package resolve

import (
	"context"
	"fmt"

	"github.com/imgkey/imgkey/resolve/internal/flow"
)

// Rollback puts back what the last refresh of one image replaced, with its children and all their tags. A child that
// was first built on the refreshed image becomes a miss again. It builds nothing.
func (r *Resolver) Rollback(ctx context.Context, name string) ([]Result, error) {
	if err := r.needRegistry("rollback"); err != nil {
		return nil, err
	}
	t, err := r.one(ctx, name)
	if err != nil {
		return nil, err
	}
	children, broken := r.children(ctx)
	if broken != nil {
		broken = fmt.Errorf("some images have no key, and may still be on the build that was rolled back: "+
			"correct them, and run this again\n%w", broken)
	}
	restored, err := r.publisher(Request{}, r.bases()).Rollback(ctx, t, children)
	if err != nil {
		return nil, r.explainAbsence(ctx, t, err)
	}
	if parent, _ := flow.ReplacedParent(ctx, r.registries(), t); parent != "" { // It is only advice.
		r.log.Warnf("%s is now built on an earlier %s than the published one: `imgkey rollback %[2]s` makes them agree",
			t.ID(), parent)
	}
	results := make([]Result, len(restored))
	for i, each := range restored {
		results[i] = resultOf(each.Target, Hit, each.Found)
	}
	return results, broken
}
