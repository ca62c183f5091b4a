package published

import (
	"context"
	"errors"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

// An Attachment is a manifest that belongs to an image, and goes when that is pruned.
type Attachment struct {
	Kind     *Kind
	Of       v1.Hash // a manifest or an index
	Tag      string  // empty for one that is found by its subject
	Manifest *cache.Image
}

// Kind declares one kind of attachment, and what becomes of it when its image moves.
type Kind struct {
	Name string
	// Copied means that it follows its image into another repository.
	Copied bool
	// Optional means that it only saves work later, so that its loss is no failure.
	Optional bool

	// list finds those of one manifest.
	list func(context.Context, Repo, v1.Hash) ([]Attachment, error)
	// carry makes it fit another form of the same build. It is nil for a kind that is about one digest only.
	carry func(context.Context, Attachment, Repo, *cache.Image) (Attachment, error)
	// put writes it.
	put func(context.Context, Repo, Attachment) error
}

// kinds returns every kind. An image's history is not among them: it is about the tags of one repository, and Move
// writes it.
func kinds() []*Kind {
	return []*Kind{fileListKind(), buildCacheKind(), attestationKind(), signatureKind(), referrerKind()}
}

// Attachments lists all that belongs to a manifest, and to its attachments in turn, less its history.
func (r Repo) Attachments(ctx context.Context, of v1.Hash) ([]Attachment, error) {
	var all []Attachment
	for _, kind := range kinds() {
		found, err := r.attachmentsOf(ctx, kind, of)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	for _, attachment := range slices.Clone(all) {
		if attachment.Tag != "" {
			continue
		}
		further, err := r.Attachments(ctx, attachment.Manifest.Digest()) // Such as the signature of an SBOM.
		if err != nil {
			return nil, err
		}
		all = append(all, further...)
	}
	return all, nil
}

func (r Repo) attachmentsOf(ctx context.Context, kind *Kind, of v1.Hash) ([]Attachment, error) {
	found, err := kind.list(ctx, r, of)
	if err != nil && kind.Optional && ctx.Err() == nil {
		r.Log.Debugf("the %s of %s cannot be read: %v", kind.Name, r.at(of), err)
		return nil, nil
	}
	for i := range found {
		found[i].Kind = kind
		found[i].Of = of
	}
	return found, err
}

// tagged returns the attachment under a tag, if there is one.
func (r Repo) tagged(ctx context.Context, tag string) ([]Attachment, error) {
	manifest, err := r.Client.Get(ctx, r.ref(tag))
	if errors.Is(err, cache.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return []Attachment{{Tag: tag, Manifest: manifest}}, nil
}

func putTagged(ctx context.Context, r Repo, attachment Attachment) error {
	return r.put(ctx, attachment.Tag, attachment.Manifest)
}

// attachAll writes what follows the image from its source, and then what is new.
func (m *mover) attachAll(ctx context.Context) error {
	following, err := m.following(ctx)
	if err != nil {
		return err
	}
	for _, attachment := range slices.Concat(following, m.Attach) {
		err := attachment.Kind.put(ctx, m.Repo, attachment)
		if err != nil && attachment.Kind.Optional && ctx.Err() == nil {
			m.Log.Warnf("the %s of %s is not kept: %v", attachment.Kind.Name, m.ref(m.Tag), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) following(ctx context.Context) ([]Attachment, error) {
	if m.Source == nil {
		return nil, nil
	}
	sources := slices.Clone(m.Source.Manifests())
	targets := slices.Clone(m.To.Manifests())
	if m.Why == Promotion && m.Source.Children != nil {
		sources = append(sources, m.Source)
		targets = append(targets, m.To)
	}
	var all []Attachment
	for i, source := range sources {
		found, err := m.followingManifest(ctx, source, targets[i])
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (m *mover) followingManifest(ctx context.Context, source, to *cache.Image) ([]Attachment, error) {
	from := m.Other(source.Manifests()[0].Config.Repo)
	sameDigest := source.Digest() == to.Digest()
	switch {
	case from.Name == "" || from.Name == m.Name && sameDigest:
		return nil, nil
	case m.Why == Promotion:
		all, err := from.Attachments(ctx, source.Digest())
		return slices.DeleteFunc(all, func(attachment Attachment) bool { return !attachment.Kind.Copied }), err
	}

	var carried []Attachment
	for _, kind := range kinds() {
		replaced := slices.ContainsFunc(m.Attach, func(own Attachment) bool {
			return own.Kind.Name == kind.Name && own.Of == to.Digest()
		})
		if kind.carry == nil || replaced {
			continue
		}
		found, err := from.attachmentsOf(ctx, kind, source.Digest())
		if err != nil {
			return nil, err
		}
		for _, attachment := range found {
			moved, err := kind.carry(ctx, attachment, m.Repo, to)
			if err != nil {
				return nil, err
			}
			carried = append(carried, moved)
		}
	}
	return carried, nil
}

// Belonging says what a manifest that a listing has found is attached to.
type Belonging struct {
	Of   v1.Hash
	Kind string // its name
	// Foreign is true of what other tools attach, whose image may be someone else's.
	Foreign bool
	History History // of a note
}

// BelongsTo recognises an attachment or a note by its only tag and its annotations.
func BelongsTo(tag string, annotations map[string]string) (Belonging, bool) {
	switch parsed := cache.ParseTag(tag); parsed.Kind {
	case cache.FilesTag:
		of, err := v1.NewHash(annotations[annotationFilesOf])
		return Belonging{Of: of, Kind: fileListKind().Name}, err == nil
	case cache.CacheTag:
		of, err := v1.NewHash(annotations[annotationCacheOf])
		return Belonging{Of: of, Kind: BuildCacheName}, err == nil
	case cache.NoteTag:
		history, ok := parseHistory(annotations)
		return Belonging{Of: history.Of, Kind: "attachment", History: history}, ok
	case cache.AttachedTag:
		return Belonging{Of: v1.Hash{Algorithm: "sha256", Hex: parsed.ID}, Kind: "attachment", Foreign: true}, true
	default:
		return Belonging{}, false
	}
}
