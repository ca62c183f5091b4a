package project

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Record returns what the checkout has to say of an image of the target. It is safe for concurrent use.
func (p *Project) Record(ctx context.Context, t target.Target) (cache.Meta, error) {
	once, _ := p.records.LoadOrStore(t.ID(), sync.OnceValues(func() (cache.Meta, error) { return p.record(ctx, p.keyed[t.ID()]) }))
	meta, err := once.(func() (cache.Meta, error))()
	meta.Published = time.Now()
	return meta, err
}

func (p *Project) record(ctx context.Context, image *cell) (cache.Meta, error) {
	origin := p.Origin(ctx)
	if origin.Problem != nil {
		p.Log.Warnf("%s: its image will have no owner and will not become `last`, because %v", image.ID(), origin.Problem)
	}
	_, patterns, err := p.Aliases(ctx, image.Target)
	meta := cache.Meta{
		Key: image.Key, Variant: image.Variant, Aliases: patterns, Source: origin.Repository, Project: origin.Folder, Revision: origin.Commit,
		Steps: image.Steps(),
	}
	if origin.Commit == "" {
		meta.Inheritable = origin.Problem == nil && !p.inGit()
		return meta, err
	}
	committed, unreadable := image.Target, error(nil)
	if p.Revision == "" {
		committed, unreadable = p.TargetAt(ctx, "HEAD", image.Target)
	}
	if unreadable == nil && committed.Key == image.Key {
		meta.Inheritable, meta.FromCommit = true, !p.FlagsReachKey() && len(image.spec.Env)+len(p.adopted.images) == 0
		return meta, err
	}
	// A commit cannot be read for a submodule, which vouches for its files all the same.
	names, unknown := p.uncommitted(ctx, image.Target)
	if meta.Inheritable = unknown == nil && (inCI() || unreadable != nil && names == nil); meta.Inheritable {
		meta.Generated = digestNames(names)
	}
	return meta, err
}

// uncommitted returns the files that a target and its parents read and HEAD does not vouch for, each by the highest
// folder above it that has no committed file.
func (p *Project) uncommitted(ctx context.Context, t target.Target) ([]string, error) {
	top, err := p.Git.Text(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	tracked, err := git.Repo{Dir: top}.List(ctx, "ls-files", "-z", "--recurse-submodules")
	if err != nil {
		return nil, err
	}
	edited, err := git.Repo{Dir: top}.List(ctx, "diff", "-z", "--name-only", "--ignore-submodules=untracked", "HEAD", "--")
	vouched := map[string]bool{".": true}
	for _, name := range tracked {
		for ; !vouched[name]; name = path.Dir(name) {
			vouched[name] = true
		}
	}
	for _, name := range edited {
		delete(vouched, name)
	}
	var names []string
	for _, file := range p.filesOf(t) {
		name, _ := filepath.Rel(top, file) // Both are absolute.
		highest := ""
		for ; name != "." && name != ".."; name = path.Dir(name) {
			if !vouched[name] {
				highest = name
			}
		}
		if highest != "" {
			names = append(names, highest)
		}
	}
	return names, err
}

// filesOf returns where on disk the files are that a target and its parents read.
func (p *Project) filesOf(t target.Target) (paths []string) {
	for _, each := range target.WithAncestors([]target.Target{t}) {
		for _, b := range each.Recipe.Builds {
			paths = append(paths, p.OnDisk(b.Options.Name))
			for i, selection := range b.Selections {
				paths = p.appendSelected(paths, b.Folders[i], b.Contexts[i].Includes, selection.Files)
			}
		}
		for _, record := range each.Inputs {
			if record.Label == hashing.Input {
				paths = p.appendSelected(paths, p.Root, nil, record.Files)
			} else if record.Label == hashing.File && each.Recipe.Script != nil {
				paths = p.appendSelected(paths, each.Recipe.Folder, nil, record.Files)
			}
		}
	}
	return paths
}

func (p *Project) appendSelected(paths []string, folder string, includes []dockerctx.Include, files []dockerctx.File) []string {
	from := map[string]string{".": folder}
	for _, include := range includes {
		from[include.To] = filepath.Join(p.top, include.From)
	}
	for _, file := range files {
		at := file.Path
		for from[at] == "" {
			at = path.Dir(at)
		}
		if rel, _ := filepath.Rel(at, file.Path); file.Kind != dockerctx.Folder {
			paths = append(paths, filepath.Join(from[at], rel))
		}
	}
	return paths
}

// mostGenerated bounds an annotation. Past it, the names count as one.
const mostGenerated = 100

// digestNames leaves out versions and hashes, so that what CI makes for each build keeps one name.
func digestNames(names []string) (digests []string) {
	varying := regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`)
	for _, name := range names {
		digests = append(digests, hashing.Key(hashing.Text(varying.ReplaceAllString(name, "0"))).Hex()[:8])
	}
	if digests = slices.Compact(slices.Sorted(slices.Values(digests))); len(digests) > mostGenerated {
		return []string{hashing.Key(hashing.Text(strings.Join(digests, ""))).Hex()[:8]}
	}
	return digests
}

// inCI reports whether this is a CI job, whose uncommitted files are made by its committed steps.
func inCI() bool {
	return slices.ContainsFunc([]string{"CI", "GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION"}, func(name string) bool {
		return !slices.Contains([]string{"", "false", "0"}, strings.ToLower(os.Getenv(name)))
	})
}
