package prune

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
)

// What is in a registry beside images.
const (
	leaseName     = "(lease)"
	listName      = "(file list)"
	companionName = "(attachment)"
	recordName    = "(reads)"
)

// leaseLife is longer than any build, by a margin that covers any wrong clock.
const leaseLife = 24 * time.Hour

// repositories lists the repositories in scope.
func (p Pruner) repositories(ctx context.Context, n *needs) (repos []*repository, err error) {
	var names []string
	for _, id := range p.Images {
		name, _, _ := strings.Cut(id, ":")
		names = append(names, name)
	}
	if names == nil {
		if names, err = n.findNames(ctx); err != nil {
			return nil, err
		}
	}
	if names == nil {
		return nil, fault.Invalid("this project does not list its images, and a registry cannot be asked for them: name them")
	}
	lists, listing := errgroup.WithContext(ctx)
	lists.SetLimit(4)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		repo := newRepository(p.Registry, name, p.Project.Repo(name))
		repos = append(repos, repo)
		lists.Go(func() error {
			_, err := repo.refresh(listing)
			return err
		})
	}
	return repos, lists.Wait()
}

func (p Pruner) surveyRegistry(ctx context.Context, n *needs) (*Plan, error) {
	repos, err := p.repositories(ctx, n)
	if err != nil {
		return nil, err
	}
	var stored []string
	title, tags := p.title(ctx), p.newTagJudge(ctx)
	defer tags.close()
	listed := map[string]bool{}
	for _, repo := range repos {
		_, path, _ := strings.Cut(repo.repo, "/")
		listed[path] = true
		if err := p.dateTreeTags(ctx, repo); err != nil {
			return nil, err
		}
		for _, m := range repo.sorted() {
			if p.owns(title, repo, m) {
				stored, n.trees = append(stored, repo.id(m)), n.trees || slices.ContainsFunc(m.tags, isTreeTag)
			}
		}
	}
	if err := n.compute(ctx, stored); err != nil {
		return nil, err
	}
	if !n.lenient && !n.described {
		return nil, fault.Invalid("nothing here describes an image, so there is no telling which are needed: pass the --context or --script that they are built with")
	}
	plan := &Plan{finish: func(context.Context) error { return nil }}
	for _, repo := range repos {
		plan.candidates = append(plan.candidates, p.candidatesOf(title, repo, n, tags, listed)...)
	}
	return plan, nil
}

func isTreeTag(tag string) bool { return cache.ParseTag(tag).Kind == cache.TreeTag }

// owns reports whether imgkey published an image from this project, or was told to take it for its own.
func (p Pruner) owns(title Title, repo *repository, m *manifest) bool {
	if m.meta.Key == "" {
		return p.takesTreeTag(m)
	}
	return title.Covers(repo.name, m.meta)
}

func (p Pruner) takesTreeTag(m *manifest) bool {
	return p.TreeTags && slices.ContainsFunc(m.tags, isTreeTag)
}

func (r *repository) id(m *manifest) string {
	variant := m.meta.Variant
	if i := slices.IndexFunc(m.tags, isTreeTag); m.meta.Key == "" && i >= 0 {
		variant = cache.ParseTag(m.tags[i]).Variant
	}
	return strings.TrimSuffix(r.name+":"+variant, ":")
}

// dateTreeTags takes the age of an image of the tree-hash step from its config.
func (p Pruner) dateTreeTags(ctx context.Context, repo *repository) error {
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(registry.Parallelism)
	for _, m := range repo.sorted() {
		if m.meta.Key != "" || !p.takesTreeTag(m) {
			continue
		}
		reads.Go(func() error {
			image, err := repo.client.Get(reading, cache.Ref{Repo: repo.repo}.At(m.digest))
			if err != nil {
				return err
			}
			config, err := image.Manifests()[0].ConfigFile(reading)
			if err == nil {
				m.meta.Published = config.Created.Time
			}
			return err
		})
	}
	return reads.Wait()
}

func (p Pruner) candidatesOf(title Title, repo *repository, n *needs, tags *tagJudge, listed map[string]bool) (candidates []*candidate) {
	tagged := repo.sorted()
	companions, building, inIndex := map[v1.Hash][]*manifest{}, map[string]bool{}, map[v1.Hash]bool{}
	for _, m := range tagged {
		if of, isCompanion := m.about(); isCompanion {
			companions[of] = append(companions[of], m)
			if image := repo.manifests[of]; image != nil {
				image.meta.Aliases = append(image.meta.Aliases, m.note.Aliases...)
				image.replacedAt = cmp.Or(m.note.ReplacedAt, image.replacedAt)
			}
		} else if m.lease != nil && !m.lease.Free && p.Now.Sub(m.lease.Since) < leaseLife {
			building[cache.ParseTag(m.tags[0]).ID] = true
		}
		for _, child := range m.children {
			inIndex[child] = true
		}
	}
	elsewhere := &candidate{hidden: true, policy: retention.Item{Foreign: true, Parts: map[string]int64{}}}
	for _, m := range tagged {
		c := &candidate{
			Item:   Item{Name: repo.id(m), Key: m.meta.Key, Ref: repo.repo + ":" + mainTag(m), Digest: m.digest.String(), Tags: m.tags, Place: "registry", Created: m.meta.Published},
			policy: retention.Item{Time: m.meta.Published, Parts: map[string]int64{}},
			remove: func(ctx context.Context) error { return repo.remove(ctx, m) },
		}
		switch of, isCompanion := m.about(); {
		case isCompanion && repo.manifests[of] != nil || m.hasOnly(cache.OldTag) && inIndex[m.digest]:
			continue // It goes or stays with its image.
		case isCompanion && m.hasOnly(cache.AttachedTag):
			c.hidden, c.policy.Foreign = true, true // Its image may be someone's that has no tag.
		case isCompanion:
			if c.Name, c.policy.Drop = companionName, "its image is gone"; m.hasOnly(cache.FilesTag) {
				c.Name = listName
			}
		case m.lease != nil && m.hasOnly(cache.LeaseTag):
			c.Name, c.Created, c.policy.Drop = leaseName, m.lease.Since, "nobody holds it"
			if building[cache.ParseTag(m.tags[0]).ID] {
				c.policy.Keep = "held by " + m.lease.Holder
			}
		case m.isRecord() && title.Covers(repo.name, m.meta):
			if c.Name, c.policy.Drop = recordName, "no lazy job has renewed it"; p.Now.Sub(m.meta.Published) < lazy.RecordLife {
				c.policy.Keep = "lazy jobs fetch ahead by it"
			}
		case !p.inScope(c.Name):
			c.hidden, c.policy.Foreign = true, true
		case !p.owns(title, repo, m):
			if c.hidden, c.policy.Foreign = true, true; m.meta.Key != "" {
				c.Owner = ownerName(m.meta)
			}
		default:
			c.policy.Keep = n.keeps(repo.name, m.tags, m.meta)
			c.Needed = c.policy.Keep == neededHere
			c.policy.Keep = cmp.Or(c.policy.Keep, shields(m, tags.foreign(m), building, inIndex))
			if cache.ParseTag(mainTag(m)).Kind == cache.OldTag && p.Now.Sub(m.replacedAt) < n.rules.replaced {
				c.policy.Keep = cmp.Or(c.policy.Keep, "replaced "+ui.Age(m.replacedAt)+" ago, and kept for a rollback")
			}
			if kind := cache.ParseTag(mainTag(m)).Kind; kind != cache.OldTag && kind != cache.PartTag {
				c.policy.Series = c.Name
			}
		}
		for _, member := range repo.family(m) {
			for _, part := range repo.family(append([]*manifest{member}, companions[member.digest]...)...) {
				part.addParts(c.policy.Parts, elsewhere.policy.Parts, listed)
			}
		}
		candidates = append(candidates, c)
	}
	return append(candidates, elsewhere)
}

func (p Pruner) inScope(id string) bool {
	name, _, _ := strings.Cut(id, ":")
	return len(p.Images) == 0 || slices.Contains(p.Images, id) || slices.Contains(p.Images, name)
}

// shields gives the reasons to stay that lie in the registry itself.
func shields(m *manifest, foreignTag string, building map[string]bool, inIndex map[v1.Hash]bool) string {
	switch {
	case foreignTag != "":
		return "someone else's tag " + foreignTag
	case building[m.meta.Key.Short()]:
		return "being published"
	case inIndex[m.digest]:
		return "part of an index"
	case m.meta.Published.Unix() <= 0:
		return "its age is unknown"
	}
	return ""
}

// addParts counts a manifest's bytes. A layer that was mounted from a repository out of sight is held there too.
func (m *manifest) addParts(parts, elsewhere map[string]int64, listed map[string]bool) {
	parts[m.digest.Hex] = m.size
	for _, b := range m.blobs {
		if parts[b.digest.Hex] = b.size; b.mountedFrom != "" && !listed[b.mountedFrom] {
			elsewhere[b.digest.Hex] = b.size
		}
	}
}

// mainTag picks the tag that says most about an image.
func mainTag(m *manifest) string {
	rank := map[cache.TagKind]int{cache.KeyTag: -3, cache.TreeTag: -2, cache.OldTag: -1}
	return slices.MinFunc(m.tags, func(a, b string) int { return rank[cache.ParseTag(a).Kind] - rank[cache.ParseTag(b).Kind] })
}
