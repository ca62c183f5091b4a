package resolve

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/publish"
)

// last returns the record of this project's last image of the same name: the registry's, or this machine's if newer.
func (r *Resolver) last(ctx context.Context, t target.Target) cache.Meta {
	owner, here := r.project.Origin(ctx).Owner, r.project.LocalOwner(ctx)
	last := r.machine.Latest(func(entry index.Entry) bool {
		ours := entry.Owner == here || entry.Owner == "" && owner.MayBe(target.OwnerOf(entry.Meta))
		return ours && cache.ParseRef(entry.Ref).Repo == t.Ref.Repo && entry.Meta.Variant == t.Variant
	})
	for _, registry := range r.registryNames() {
		// A fork, or a shallow clone with no remote, has another name for the same repository.
		meta, err := publish.Recorded(ctx, r.registry, t.In(registry).Tag(cache.LastTag, ""))
		if err == nil && meta.Inputs != nil && (meta.Project == "" || meta.Project == owner.Folder) && !meta.Published.Before(last.Published) {
			return meta
		}
	}
	return last
}

// whyMiss says what differs from the last image of the same name. It needs no history.
func (r *Resolver) whyMiss(ctx context.Context, t target.Target) string {
	last := r.last(ctx, t)
	switch changes := t.Changes(last); {
	case last.Inputs == nil:
		return "no earlier image of this name records its inputs"
	case len(changes) > 0 && last.Revision != "":
		return fmt.Sprintf("since the last image (commit %.7s):\n  %s", last.Revision, lines(changes)) + stampHint(t, changes)
	case len(changes) > 0:
		return "since the last image:\n  " + lines(changes) + stampHint(t, changes)
	case last.Key != t.Key:
		return "its inputs differ from the last image's only in which platform or folder has them"
	case r.project.KeyMode == GitTreeKeys:
		return "the last image has the same inputs, and only its tag differs"
	case r.online() && r.hasCopy(ctx, t):
		return fmt.Sprintf("only this machine has its image, which was built %s ago", ui.Age(last.BuildTime()))
	default:
		return "the last image had the same key, and is gone"
	}
}

// stampHint has advice if all that differs is args that seem to hold a commit or a time.
func stampHint(t target.Target, changes []string) string {
	stamp := regexp.MustCompile(`(?i)(^|_)(commit|sha|revision|vcs|date|time|timestamp|epoch|created|build_(id|number|url))($|_)|==([0-9a-f]{40}|\d{4}-\d\d-\d\dT.*)$`)
	var names []string
	for _, change := range changes {
		words := strings.Fields(change)
		if len(words) < 2 || words[0] != string(hashing.Arg) || t.Recipe.Builds == nil {
			return ""
		}
		name := words[1]
		if !stamp.MatchString(name) && !stamp.MatchString("=="+t.Recipe.Builds[0].Options.Args[name]) {
			return ""
		}
		names = append(names, name)
	}
	return fmt.Sprintf("\nif that only stamps the image, keep it out of the key with `unkeyed-args: [%s]` in imgkey.yaml", strings.Join(names, ", "))
}

func lines(changes []string) string {
	escaped := make([]string, len(changes))
	for i, change := range changes {
		escaped[i] = ui.Escape(change)
	}
	return ui.Abridge(escaped, "\n  ")
}

func (r *Resolver) hasCopy(ctx context.Context, t target.Target) bool {
	image, err := r.machine.Get(ctx, t)
	if err == nil {
		defer image.Close()
	}
	return err == nil && artifact.Covers(ctx, image, len(t.Recipe.Builds))
}

func (r *Resolver) explainMiss(ctx context.Context, t target.Target) {
	r.log.Infof("%s: miss; %s", t.ID(), r.whyMiss(ctx, t))
}

// explainAbsence turns "not found", for a command that does not build, into a miss with its reason.
func (r *Resolver) explainAbsence(ctx context.Context, t target.Target, err error) error {
	if !errors.Is(err, cache.ErrNotFound) {
		return err
	}
	if stored, err := r.machine.Layout.Get(ctx, t.Ref); err == nil && cache.CheckKey(t.Ref, stored.Meta().Key) != nil {
		return cache.CheckKey(t.Ref, stored.Meta().Key)
	}
	if committed, err := r.project.TargetAt(ctx, "HEAD", t); r.project.Revision == "" && err == nil && committed.Key != t.Key {
		return fault.Miss("there is no image for this checkout, because of edits that are not committed:\n  %s\n"+
			"take the commit's image with --at HEAD, or build this one with `imgkey resolve --no-push` or `imgkey run --build`", lines(t.ChangesSince(committed)))
	}
	return fault.Miss("%s does not exist; %s\nbuild it with `imgkey resolve`, or take another commit's image with --at REV", t.Ref, r.whyMiss(ctx, t))
}
