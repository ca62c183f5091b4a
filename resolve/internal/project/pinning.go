package project

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/gitsource"
	"github.com/imgkey/imgkey/resolve/internal/project/lockfile"
)

// Pinning says which pins are looked up again, beside those that are missing or no longer what the config asks for.
type Pinning struct {
	All   bool
	Names []string // sources, bases as written, or images for their bases
	Dir   string   // an empty folder to work in
	// BaseDigest asks a base's registry.
	BaseDigest func(ctx context.Context, written string) (string, error)
}

// pinner makes one new lock.
type pinner struct {
	Pinning
	old     *lockfile.Lock
	next    *Project // with the new lock
	remotes map[string]*gitsource.Remote
	matched map[string]bool // of Names
}

// NextLock returns the lock that the project should have.
func (p *Project) NextLock(ctx context.Context, pinning Pinning) (*lockfile.Lock, error) {
	lock := lockfile.New()
	lock.Hour = time.Now().UTC().Format(lockfile.HourLayout)
	l := &pinner{
		Pinning: pinning,
		old:     p.Lock,
		next:    p.With(func(next *Project) { next.Lock = lock }),
		remotes: map[string]*gitsource.Remote{},
		matched: map[string]bool{},
	}
	if err := l.pinSources(ctx); err != nil {
		return nil, err
	}
	// The bases come second, since a source's version may be part of a base's name.
	if err := l.pinBases(ctx); err != nil {
		return nil, err
	}
	for _, name := range pinning.Names {
		if !l.matched[name] {
			return nil, fault.Invalid("%q is no source, base or image of this project: see %s for the names",
				name, lockfile.FileName)
		}
	}
	return lock, nil
}

// moves reports whether a pin that goes by any of these names is to be looked up again, and notes the match.
func (l *pinner) moves(names ...string) bool {
	moves := l.All
	for _, name := range names {
		if slices.Contains(l.Names, name) {
			l.matched[name] = true
			moves = true
		}
	}
	return moves
}

func (l *pinner) pinSources(ctx context.Context) error {
	order, err := l.next.sourceOrder()
	if err != nil {
		return err
	}
	for _, name := range order {
		want, err := l.next.wanted(name)
		if err != nil {
			return err
		}
		pin, locked := l.old.Sources[name]
		if l.moves(name) || !locked || !satisfies(pin, want) {
			pin, err = l.pinSource(ctx, name, want)
			if err != nil {
				return fmt.Errorf("the source %s: %w", name, err)
			}
		}
		l.next.Lock.Sources[name] = pin
	}
	return nil
}

func (l *pinner) pinSource(ctx context.Context, name string, pin lockfile.Source) (_ lockfile.Source, err error) {
	if from := l.next.Config.Sources[name].RefFrom.Source.Value; from != "" {
		pin.Ref, err = l.refFrom(ctx, name, from)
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
	pin.Version, err = remote.Version(ctx, resolved, versionFile(pin))
	return pin, err
}

// refFrom reads a source's ref from the pin files of another.
func (l *pinner) refFrom(ctx context.Context, name, from string) (string, error) {
	remote, err := l.remote(ctx, from)
	if err != nil {
		return "", err
	}
	return l.next.refOf(name, "the source "+from, func(file string) ([]byte, bool, error) {
		return remote.ReadFile(ctx, l.next.Lock.Sources[from].Commit, file)
	})
}

func (l *pinner) remote(ctx context.Context, name string) (_ *gitsource.Remote, err error) {
	if l.remotes[name] == nil {
		dir := filepath.Join(l.Dir, strconv.Itoa(len(l.remotes)))
		l.remotes[name], err = gitsource.Open(ctx, l.next.sourceURL(name), dir)
	}
	return l.remotes[name], err
}

func (l *pinner) pinBases(ctx context.Context) error {
	if l.next.Names() == nil {
		return nil // A script's bases are its own affair.
	}
	images, err := l.next.Targets(ctx)
	if err != nil {
		return err
	}
	moving := map[string]bool{}
	for _, image := range images {
		imageMoves := l.moves(image.Name, image.ID())
		for _, b := range image.Recipe.Builds {
			for _, written := range b.Unpinned {
				moving[written] = l.moves(written) || imageMoves || moving[written]
			}
		}
	}
	for written, moves := range moving {
		pin, locked := l.old.Bases[written]
		if moves || !locked {
			pin, err = l.BaseDigest(ctx, written)
			if err != nil {
				return err
			}
		}
		l.next.Lock.Bases[written] = pin
	}
	return nil
}
