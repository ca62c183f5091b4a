package resolve

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/resolve/internal/maker/base"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/gitsource"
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

// locker makes one new lock.
type locker struct {
	*Resolver
	LockRequest
	next    *project.Project // with the new lock
	dir     string
	remotes map[string]*gitsource.Remote
	matched map[string]bool // of Names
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
	old, next := r.project.Lock, lockfile.New()
	next.Hour = time.Now().UTC().Format(lockfile.HourLayout)
	l := &locker{Resolver: r, LockRequest: request, next: r.project.With(func(p *project.Project) { p.Lock = next }), dir: dir.Path, remotes: map[string]*gitsource.Remote{}, matched: map[string]bool{}}
	if err := l.pinSources(ctx); err != nil {
		return nil, err
	}
	if err := l.pinBases(ctx); err != nil {
		return nil, err
	}
	for _, name := range request.Names {
		if !l.matched[name] {
			return nil, fault.Invalid("%q is no source, base or image of this project: see %s for the names", name, lockfile.FileName)
		}
	}
	changes := next.Changes(old)
	if request.Check || len(changes) == 0 && old.Hour != "" && (!request.Update || !r.project.UsesHour()) {
		return changes, nil
	}
	text, err := next.Text()
	if err != nil {
		return nil, err
	}
	r.project = r.project.With(func(p *project.Project) { p.Lock = next })
	return changes, safefile.Write(r.project.OnDisk(lockfile.FileName), text)
}

// moves reports whether a pin that goes by any of these names is to be looked up again.
func (l *locker) moves(names ...string) bool {
	moves := (l.Update || l.Check) && len(l.LockRequest.Names) == 0
	for _, name := range names {
		if slices.Contains(l.LockRequest.Names, name) {
			l.matched[name], moves = true, true
		}
	}
	return moves
}

func (l *locker) pinSources(ctx context.Context) error {
	order, err := l.next.SourceOrder()
	if err != nil {
		return err
	}
	for _, name := range order {
		want, err := l.next.Wanted(name)
		if err != nil {
			return err
		}
		pin, locked := l.project.Lock.Sources[name]
		if l.moves(name) || !locked || !project.Satisfies(pin, want) {
			if pin, err = l.pinSource(ctx, name, want); err != nil {
				return fmt.Errorf("the source %s: %w", name, err)
			}
		}
		l.next.Lock.Sources[name] = pin
	}
	return nil
}

func (l *locker) pinSource(ctx context.Context, name string, pin lockfile.Source) (_ lockfile.Source, err error) {
	if from := l.project.Config.Sources[name].RefFrom.Source.Value; from != "" {
		pinning, err := l.remote(ctx, from)
		if err != nil {
			return pin, err
		}
		pin.Ref, err = l.next.RefOf(name, "the source "+from, func(file string) ([]byte, bool, error) {
			return pinning.ReadFile(ctx, l.next.Lock.Sources[from].Commit, file)
		})
		if err != nil {
			return pin, err
		}
	}
	remote, err := l.remote(ctx, name)
	if err != nil {
		return pin, err
	}
	resolved, err := remote.Resolve(ctx, pin.Ref)
	if err != nil {
		return pin, err
	}
	pin.Commit = resolved.Commit
	pin.Version, err = remote.Version(ctx, resolved, project.VersionFile(pin))
	return pin, err
}

func (l *locker) remote(ctx context.Context, name string) (_ *gitsource.Remote, err error) {
	if l.remotes[name] == nil {
		l.remotes[name], err = gitsource.Open(ctx, l.project.SourceURL(name), filepath.Join(l.dir, fmt.Sprint(len(l.remotes))))
	}
	return l.remotes[name], err
}

// pinBases comes second, since a source's version may be part of a base's name.
func (l *locker) pinBases(ctx context.Context) error {
	if l.next.Names() == nil {
		return nil // A script's bases are its own affair.
	}
	images, err := l.next.Targets(ctx)
	if err != nil {
		return err
	}
	moving := map[string]bool{}
	for _, image := range images {
		whole := l.moves(image.Name, image.ID())
		for _, b := range image.Recipe.Builds {
			for _, written := range b.Outside {
				moving[written] = l.moves(written) || whole || moving[written]
			}
		}
	}
	for written, moves := range moving {
		pin, locked := l.project.Lock.Bases[written]
		if moves || !locked {
			digest, err := l.registry.Head(ctx, base.Ref(written))
			if errors.Is(err, cache.ErrNotFound) {
				return fault.Invalid("the base %s is not in its registry, so it cannot be pinned: correct its name, or push it", written)
			} else if err != nil {
				return err
			}
			pin = digest.String()
		}
		l.next.Lock.Bases[written] = pin
	}
	return nil
}
