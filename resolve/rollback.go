package resolve

import "context"

// Rollback puts back what the last refresh of one image replaced, with its children and all their tags. It builds nothing.
func (r *Resolver) Rollback(ctx context.Context, name string) ([]Result, error) {
	if err := r.needRegistry("rollback"); err != nil {
		return nil, err
	}
	t, err := r.one(ctx, name)
	if err != nil {
		return nil, err
	}
	children, err := r.children(ctx)
	if err != nil {
		return nil, err
	}
	restored, err := r.publisher(r.bases()).Rollback(ctx, t, children)
	if err != nil {
		return nil, r.explainAbsence(ctx, t, err)
	}
	results := make([]Result, len(restored))
	for i, each := range restored {
		results[i] = resultOf(each.Target, Hit, each.Found())
	}
	return results, nil
}
