package published

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

// Reason is why a key's tags move.
type Reason int

// The reasons.
const (
	Publish   Reason = iota // the key has no image yet, and the first to bring one wins
	Refresh                 // a later build takes the place of an earlier one
	Repack                  // another form of the same build does
	Rollback                // an earlier build takes its place back
	Promotion               // an image comes from another registry, under the same digest
)

// Move is one change of a key's image.
type Move struct {
	Tag  string       // the key's own
	From *cache.Image // what that names now, or nil
	To   *cache.Image
	Why  Reason

	// Source, if not nil, is the image in a registry of which To is a copy or another form. Its attachments follow it.
	Source *cache.Image
	// Attach holds To's new attachments.
	Attach []Attachment
	// Tags are those that To is to have beside From's own.
	Tags []string
}

// Move gives a key's tags to another image, and returns the digest that the key's tag is then read to name. The caller
// holds the key's gate.
//
// It writes in one order: the image by its digest, its attachments, the history, the other tags, and the key's tag
// last. So a run that is cut short leaves the key as it was, and the next one finishes the move. If the key's tag ends
// on another image after all, the other tags are put with that.
func (r Repo) Move(ctx context.Context, move Move) (v1.Hash, error) {
	if err := r.put(ctx, move.To.Digest().String(), move.To); err != nil {
		return v1.Hash{}, err
	}
	m := &mover{Repo: r, Move: move}
	err := m.write(ctx)
	if ctx.Err() != nil {
		return v1.Hash{}, context.Cause(ctx)
	}

	now, readErr := r.head(ctx, move.Tag)
	if readErr != nil {
		return v1.Hash{}, errors.Join(err, fmt.Errorf("reading back %s: %w", r.ref(move.Tag), readErr))
	}
	if now == move.To.Digest() {
		return now, m.aliasErr
	}
	m.undo(ctx, now)
	if move.From == nil && now != (v1.Hash{}) {
		return now, nil // Someone else was first.
	}
	if err == nil {
		err = fmt.Errorf("%s does not name the image that was just put there", r.ref(move.Tag))
	}
	return now, err
}

// mover is a Move under way.
type mover struct {
	Repo
	Move
	moved    []string // the other tags that have been set
	aliasErr error    // does not keep a first image from its key's tag
}

func (m *mover) write(ctx context.Context) error {
	if err := m.attachAll(ctx); err != nil {
		return err
	}
	tags, err := m.otherTags(ctx)
	if err != nil {
		return err
	}
	if err := m.writeHistory(ctx, tags); err != nil {
		return fmt.Errorf("%s stays as it is, since its history cannot be written: %w", m.ref(m.Tag), err)
	}
	if m.Why == Rollback {
		if err := m.noteUndone(ctx); err != nil {
			return err
		}
	}
	if m.From != nil {
		m.LeaveForPrune(ctx, m.From)
	}
	if err := m.moveParts(ctx); err != nil {
		return err
	}
	for _, tag := range tags {
		if err := m.setOther(ctx, tag); err != nil {
			return err
		}
	}
	return m.setKeyTag(ctx)
}

// sameKey reports whether the move replaces an image of its own key, as opposed to none or a stranger's.
func (m *mover) sameKey() bool { return m.From != nil && m.From.Meta().Key == m.To.Meta().Key }

// isPart reports whether the move is of one platform, which has no other tags and no history of its own.
func (m *mover) isPart() bool { return cache.ParseTag(m.Tag).Kind == cache.PartTag }

// otherTags returns those that are asked for, and those of the image that is replaced. One that an unfinished move has
// left on a third image of the key comes along too.
func (m *mover) otherTags(ctx context.Context) ([]string, error) {
	if !m.sameKey() || m.isPart() {
		return m.Tags, nil
	}
	claimed, err := m.claimedTags(ctx, m.From)
	if err != nil {
		return nil, err
	}
	var follow []string
	for _, tag := range movable(claimed, m.Tag) {
		if cache.ParseTag(tag).Kind == cache.LastTag && !m.To.Meta().MayBeInherited() {
			continue
		}
		ofKey, err := m.namesImageOfKey(ctx, tag)
		if err != nil {
			return nil, err
		}
		if ofKey {
			follow = append(follow, tag)
		}
	}
	return union(follow, m.Tags), nil
}

func (m *mover) namesImageOfKey(ctx context.Context, tag string) (bool, error) {
	digest, err := m.head(ctx, tag)
	if err != nil || digest == (v1.Hash{}) {
		return false, err
	}
	if digest == m.From.Digest() || digest == m.To.Digest() {
		return true, nil
	}
	if cache.ParseTag(tag).Kind == cache.TreeTag && !(Evidence{Meta: m.From.Meta()}).records(tag) {
		return false, nil // It is one of many, each of another tree.
	}
	other, err := m.Meta(ctx, tag)
	if errors.Is(err, cache.ErrNotFound) {
		return false, nil
	}
	return other.Key == m.To.Meta().Key && other.Variant == m.To.Meta().Variant, err
}

// writeHistory records the way back, and which tags are about to be imgkey's on the new image.
func (m *mover) writeHistory(ctx context.Context, tags []string) error {
	aliases := ExactPatterns(unproven(m.To, append(slices.Clone(tags), m.Tag)))
	if m.isPart() || !m.sameKey() && aliases == nil {
		return nil
	}
	var carried History
	if m.sameKey() && m.Why == Repack {
		var err error
		carried, err = m.History(ctx, m.From.Digest())
		if err != nil {
			return err
		}
	}
	if m.sameKey() && m.Why != Repack {
		from := m.From.Digest()
		err := m.editNote(ctx, mainNote(from), from, func(history *History) { history.ReplacedAt = time.Now() })
		if err != nil {
			return err
		}
	}
	return m.editNote(ctx, mainNote(m.To.Digest()), m.To.Digest(), func(history *History) {
		history.Aliases = union(history.Aliases, aliases)
		switch {
		case !m.sameKey():
		case m.Why == Repack:
			history.Replaces = carried.Replaces
			history.Restored = carried.Restored
		case m.Why == Rollback:
			history.Restored = time.Now()
		default:
			history.Replaces = m.From.Digest().String()
			history.Restored = time.Time{}
		}
	})
}

// moveParts makes the tags of an index's parts agree with it, or a later part would be joined in again. A refresh
// leaves them alone: it is made from them, and one that differs has just been published by another machine.
func (m *mover) moveParts(ctx context.Context) error {
	if m.Why == Publish || m.Why == Refresh {
		return nil
	}
	meta := m.To.Meta()
	for i, child := range m.To.Children {
		if child.Platform == nil {
			continue
		}
		work := cache.PartKey(meta.Key, cache.PlatformName(*child.Platform))
		tag := cache.Tag{Kind: cache.PartTag, Variant: meta.Variant, ID: work.Hex()}.String()
		part, err := m.Current(ctx, tag)
		if err != nil {
			return err
		}
		if part == nil || part.Digest() == child.Digest() {
			continue
		}
		if m.Why == Repack && part.Digest() != m.From.Children[i].Digest() {
			continue
		}
		m.LeaveForPrune(ctx, part)
		if err := m.Client.Tag(ctx, m.ref(tag), child); err != nil {
			return err
		}
	}
	return nil
}

// setOther stops a replacement at the first failure, so that the tags stay together. A first image is worth having
// without them.
func (m *mover) setOther(ctx context.Context, tag string) error {
	err := m.Client.Tag(ctx, m.ref(tag), m.To)
	switch {
	case err == nil:
		m.moved = append(m.moved, tag)
	case m.sameKey():
		return m.refusal(ctx, err)
	case cache.ParseTag(tag).Kind == cache.CheckedTag || cache.ParseTag(tag).Kind == cache.BranchTag:
		m.Log.Debugf("%s is not set, which costs only time: %v", m.ref(tag), err)
	case cache.ParseTag(tag).Kind == cache.LastTag:
		m.Log.Warnf("%s is not set: %v", m.ref(tag), err)
	default:
		m.aliasErr = errors.Join(m.aliasErr, err)
	}
	return nil
}

func (m *mover) setKeyTag(ctx context.Context) error {
	if m.From == nil {
		// No registry has a conditional write, so this look is as late as can be.
		if taken, err := m.head(ctx, m.Tag); err != nil || taken != (v1.Hash{}) {
			return err
		}
	}
	err := m.Client.Tag(ctx, m.ref(m.Tag), m.To)
	if err != nil && m.From != nil {
		return m.refusal(ctx, err)
	}
	return err
}

// refusal explains why a tag did not move, and keeps later hits from repacking in vain.
func (m *mover) refusal(ctx context.Context, err error) error {
	if !registry.IsRefused(err) {
		return err
	}
	if m.Why == Repack {
		return errors.Join(err, m.noteRefusedRepack(ctx, m.From.Digest()))
	}
	return fmt.Errorf("%w\nwhere tags are immutable, an image cannot be replaced: delete it first", err)
}

// undo puts the tags that have moved with the image that has the key's tag, and leaves the new image for prune.
func (m *mover) undo(ctx context.Context, holder v1.Hash) {
	if err := m.TagForPrune(ctx, m.To); err != nil {
		m.Log.Debugf("prune will not see %s: %v", m.at(m.To.Digest()), err)
	}
	if holder == (v1.Hash{}) || m.moved == nil {
		return
	}
	image, err := m.Top(ctx, holder.String())
	if err == nil && image.Meta().Key == m.To.Meta().Key {
		err = m.setAll(ctx, m.moved, image)
	}
	if err != nil {
		m.Log.Warnf("%q may name another build than %s until the next run: %v", m.moved, m.ref(m.Tag), err)
	}
}
