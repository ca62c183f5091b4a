package project

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// tagData is what the templates of `tags`, `labels` and `annotations` see.
type tagData struct {
	templateData
	commit, branch, hour string
}

func (p *Project) tagData(ctx context.Context, image *cell) tagData {
	origin := p.Origin(ctx)
	branch := regexp.MustCompile(`[^\w.-]+|^[.-]`).ReplaceAllString(origin.Branch, "_")
	return tagData{p.templateData(image.values), origin.Commit[:min(7, len(origin.Commit))], branch, p.Lock.Hour}
}

func known(value, lack string) (string, error) {
	if value == "" {
		return "", errors.New(lack)
	}
	return value, nil
}

func (t tagData) Commit() (string, error) { return known(t.commit, "this is no git checkout") }
func (t tagData) Branch() (string, error) { return known(t.branch, "this is no git checkout") }
func (t tagData) Hour() (string, error) {
	return known(t.hour, "the hour is kept in imgkey.lock: run `imgkey lock`")
}

// Aliases renders and checks a target's `tags`. Each has a pattern that matches what other commits and hours of this
// branch give it, so that prune knows those. It is safe for concurrent use.
func (p *Project) Aliases(ctx context.Context, t target.Target) (tags, patterns []string, err error) {
	image := p.keyed[t.ID()]
	for _, text := range image.declared.Tags {
		origin := p.Origin(ctx)
		data := p.tagData(ctx, image)
		branch := data.branch
		tag, pattern, err := p.alias(text, data)
		if err != nil && branch != "" {
			// The branch's name may be what makes the tag too long, or one of imgkey's own forms.
			data.branch = branch[:min(len(branch), shortBranch)] + "_" + hashing.Key(hashing.Text(origin.Branch)).Hex()[:8]
			var still error
			if tag, pattern, still = p.alias(text, data); still == nil {
				err = nil
			}
		}
		if err != nil {
			return nil, nil, errors.Join(err, origin.Problem)
		} else if tag != "" {
			tags, patterns = append(tags, tag), append(patterns, pattern)
		}
	}
	return tags, patterns, nil
}

// shortBranch leaves room for the torch recipe's tags, the longest that we know of.
const shortBranch = 12

func (p *Project) alias(text config.Text, data tagData) (tag, pattern string, err error) {
	if tag, err = p.expandText(text, data); err != nil || tag == "" {
		return "", "", err
	}
	if err := checkTag(text, tag); err != nil {
		return "", "", err
	}
	if kind := cache.ParseTag(tag).Kind; kind != cache.OtherTag && kind != cache.TreeTag {
		return "", "", text.Errorf("the tag %s has a form that imgkey keeps for its own: choose another", tag)
	}
	const anyCommit, anyHour = "\uE000", "\uE001"
	data.commit, data.hour = anyCommit, anyHour
	if general, err := p.expandText(text, data); err == nil {
		general = "^" + strings.NewReplacer(anyCommit, `[0-9a-f]{7}`, anyHour, `\d{4}(\.\d\d){3}`).Replace(regexp.QuoteMeta(general)) + "$"
		if matched, _ := regexp.MatchString(general, tag); matched {
			return tag, general, nil
		}
	}
	// A template that takes the commit or the hour apart has no pattern but the tag itself.
	return tag, "^" + regexp.QuoteMeta(tag) + "$", nil
}

// UsesHour reports whether any image has a tag, label or annotation that the lock's hour goes into.
func (p *Project) UsesHour() bool {
	return slices.ContainsFunc(p.Config.Images, func(image config.Named[config.Image]) bool {
		stamps := slices.Concat(image.Value.Tags, slices.Collect(maps.Values(image.Value.Labels)), slices.Collect(maps.Values(image.Value.Annotations)))
		return slices.ContainsFunc(stamps, func(text config.Text) bool { return strings.Contains(text.Value, ".Hour") })
	})
}
