// Package miss says why an image is missing, by comparing its inputs with those of the last image of its name.
// It needs no git history, and builds nothing.
package miss

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/index"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Explainer is safe for concurrent use.
type Explainer struct {
	Project    *project.Project
	Machine    place.Machine
	Registry   *registry.Client
	Registries target.Registries
	Publishes  bool // an image that only this machine has is a miss
}

// Why says what differs from the last image of the same name.
func (e Explainer) Why(ctx context.Context, t target.Target) string {
	last := e.last(ctx, t)
	if last.Inputs == nil {
		return "first build"
	}
	if changes := e.changes(ctx, t, last); len(changes) > 0 {
		since := "since the last image"
		if last.Revision != "" {
			since += fmt.Sprintf(" (commit %.7s)", last.Revision)
		}
		return since + ":\n  " + lines(changes) + stampHint(t, changes) + emptyFolderHint(changes)
	}
	switch {
	case last.Key != t.Key:
		return "its inputs differ from the last image's only in which platform or folder has them"
	case e.Project.KeyMode == project.GitTreeKeys:
		return "the last image has the same inputs, and only its tag differs"
	case e.Publishes && e.HasCopy(ctx, t):
		return fmt.Sprintf("only this machine has its image, which was built %s ago", ui.Age(last.BuildTime()))
	default:
		return "the last image had the same key, and is gone"
	}
}

// Edits lists how the work tree's target differs from the commit's, or nothing.
func (e Explainer) Edits(ctx context.Context, t target.Target) string {
	if e.Project.Revision != "" {
		return ""
	}
	committed, err := e.Project.TargetAt(ctx, "HEAD", t)
	if err != nil || committed.Key == t.Key {
		return ""
	}
	changes := t.ChangesSince(committed)
	return lines(changes) + emptyFolderHint(changes)
}

// HasCopy reports whether this machine has all of a target's image.
func (e Explainer) HasCopy(ctx context.Context, t target.Target) bool {
	image, err := e.Machine.Get(ctx, t)
	if err != nil {
		return false
	}
	defer image.Close()
	return artifact.Covers(ctx, image, len(t.Recipe.Builds))
}

// last returns the record of this project's last image of the same name: the registry's, or this machine's if newer.
func (e Explainer) last(ctx context.Context, t target.Target) cache.Meta {
	owner := e.Project.Origin(ctx).Owner
	here := e.Project.LocalOwner(ctx)
	local := e.Machine.Latest(func(entry index.Entry) bool {
		ours := entry.Owner == here || entry.Owner == "" && owner.MayBe(target.OwnerOf(entry.Meta))
		return ours && cache.ParseRef(entry.Ref).Repo == t.Ref.Repo && entry.Meta.Variant == t.Variant
	})
	remote, err := target.First(e.Registries.Repos(t.Name), func(repo string) (cache.Meta, error) {
		return published.Repo{Client: e.Registry, Name: repo}.Meta(ctx, t.Last().Tag)
	})
	// Only the folder is compared: a fork, or a shallow clone with no remote, has another name for the repository.
	sameProject := remote.Project == "" || remote.Project == owner.Folder
	if err == nil && remote.Inputs != nil && sameProject && !remote.Published.Before(local.Published) {
		return remote
	}
	return local
}

// stampHint has advice if all that differs is args that seem to hold a commit or a time.
func stampHint(t target.Target, changes []string) string {
	stampName := regexp.MustCompile(
		`(?i)(^|_)(commit|sha|revision|vcs|date|time|timestamp|epoch|created|build_(id|number|url))($|_)`)
	stampValue := regexp.MustCompile(`^([0-9a-f]{40}|\d{4}-\d\d-\d\dT.*)$`)
	var names []string
	for _, change := range changes {
		words := strings.Fields(change)
		if len(words) < 2 || words[0] != string(hashing.Arg) || t.Recipe.Builds == nil {
			return ""
		}
		name := words[1]
		if !stampName.MatchString(name) && !stampValue.MatchString(t.Recipe.Builds[0].Options.Args[name]) {
			return ""
		}
		names = append(names, name)
	}
	return fmt.Sprintf("\nif that only stamps the image, keep it out of the key with `unkeyed-args: [%s]` in imgkey.yaml",
		strings.Join(names, ", "))
}

func lines(changes []string) string {
	escaped := make([]string, len(changes))
	for i, change := range changes {
		escaped[i] = ui.Escape(change)
	}
	return ui.Abridge(escaped, "\n  ")
}
