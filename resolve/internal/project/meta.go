package project

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/checkout"
)

// Meta returns what the checkout has to say of an image of the target. It is safe for concurrent use.
func (p *Project) Meta(ctx context.Context, t target.Target) (cache.Meta, error) {
	once, _ := p.metas.LoadOrStore(t.ID(), sync.OnceValue(func() cache.Meta { return p.meta(ctx, p.keyed[t.ID()]) }))
	meta := once.(func() cache.Meta)()
	meta.Published = time.Now()
	return meta, context.Cause(ctx)
}

func (p *Project) meta(ctx context.Context, image *cell) cache.Meta {
	origin := p.Origin(ctx)
	if origin.Problem != nil {
		p.Log.Warnf("%s: its image will have no owner and will not become `last`, because %v", image.ID(), origin.Problem)
	}
	meta := origin.Meta()
	meta.Key = image.Key
	meta.Variant = image.Variant
	meta.Revision = origin.Commit
	meta.Branch = p.Branch(ctx)
	meta.By = p.Actor(ctx)
	meta.Steps = image.Steps()
	meta.Labels = image.Labels
	if origin.Commit == "" {
		// Outside git, nothing is more private than anything else.
		meta.Inheritable = origin.Problem == nil && !p.InGit()
		return meta
	}

	outside, err := p.outsideInputs(ctx, image.Target)
	switch {
	case err != nil:
	case outside == nil:
		meta.Inheritable = true
		meta.FromCommit = !p.FlagsReachKey()
	case checkout.InCI():
		meta.Inheritable = true
		meta.Generated = digestNames(outside)
	}
	return meta
}

// mostGenerated bounds an annotation. Past it, the names count as one.
const mostGenerated = 100

// digestNames leaves out versions and hashes, so that what CI makes for each build keeps one name.
func digestNames(inputs []outsideInput) []string {
	short := func(text string) string { return hashing.Key(hashing.Text(text)).Hex()[:8] }
	varying := regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`)
	var digests []string
	for _, input := range inputs {
		if input != somethingElse {
			digests = append(digests, short(varying.ReplaceAllString(string(input), "0")))
		}
	}
	slices.Sort(digests)
	digests = slices.Compact(digests)
	if len(digests) > mostGenerated {
		return []string{short(strings.Join(digests, ""))}
	}
	return digests
}
