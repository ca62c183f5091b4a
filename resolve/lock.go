package resolve

import (
	"context"
	"errors"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/lockfile"
)

// LockRequest says which pins may move. The zero value adds those that are missing and moves none.
type LockRequest struct {
	// Update moves the pins of Names, or all if there are none, and those that follow from them.
	Update bool
	Names  []string // sources, bases as written, or images for their bases
	// Check writes nothing, and reports what an update would change.
	Check bool
}

// Lock brings imgkey.lock up to date, and returns what changed in it or, for a check, would.
func (r *Resolver) Lock(ctx context.Context, request LockRequest) ([]string, error) {
	switch {
	case len(request.Names) > 0 && !request.Update && !request.Check:
		return nil, fault.Invalid("names go with --update, as in `imgkey lock --update %s`", request.Names[0])
	case r.offline:
		return nil, fault.Invalid("pins come from the network: leave out --offline")
	case r.project.Revision != "" && !request.Check:
		return nil, fault.Invalid("the lock of a revision can only be checked: pass --check, or leave out --at")
	}
	dir, err := r.machine.Dir.NewScratch()
	if err != nil {
		return nil, err
	}
	defer dir.Remove()

	old := r.project.Lock
	next, err := r.project.NextLock(ctx, project.Pinning{
		All:        (request.Update || request.Check) && len(request.Names) == 0,
		Names:      request.Names,
		Dir:        dir.Path,
		BaseDigest: r.baseDigest,
	})
	if err != nil {
		return nil, err
	}
	changes := next.Changes(old)
	hourIsDue := old.Hour == "" || request.Update && r.project.UsesHour()
	if request.Check || len(changes) == 0 && !hourIsDue {
		return changes, nil
	}
	text, err := next.Text()
	if err != nil {
		return nil, err
	}
	r.project = r.project.With(func(p *project.Project) { p.Lock = next })
	return changes, safefile.Write(r.project.OnDisk(lockfile.FileName), text)
}

func (r *Resolver) baseDigest(ctx context.Context, written string) (string, error) {
	digest, err := r.registry.Head(ctx, base.Ref(written))
	if errors.Is(err, cache.ErrNotFound) {
		return "", fault.Invalid("the base %s is not in its registry, so it cannot be pinned: "+
			"correct its name, or push it", written)
	}
	return digest.String(), err
}
