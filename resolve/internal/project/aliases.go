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

// tagData is what the templates of `tags`, `labels` and `annotations` see. git is asked only by a template that needs
// it.
type tagData struct {
	templateData
	commit func() string
	branch func() string
	hour   string
}

func (p *Project) tagData(ctx context.Context, image *cell) tagData {
	return tagData{
		templateData: p.templateData(image.values),
		commit: func() string {
			commit := p.Origin(ctx).Commit
			return commit[:min(7, len(commit))]
		},
		branch: func() string { return regexp.MustCompile(`[^\w.-]+|^[.-]`).ReplaceAllString(p.Branch(ctx), "_") },
		hour:   p.Lock.Hour,
	}
}

func orError(value, lack string) (string, error) {
	if value == "" {
		return "", errors.New(lack)
	}
	return value, nil
}

func (t tagData) Commit() (string, error) { return orError(t.commit(), "this is no git checkout") }

func (t tagData) Branch() (string, error) { return orError(t.branch(), "this is no git checkout") }

func (t tagData) Hour() (string, error) {
	return orError(t.hour, "the hour is kept in imgkey.lock: run `imgkey lock`")
}

// shortBranch leaves room for the torch recipe's tags, the longest that we know of.
const shortBranch = 12

// Aliases renders and checks a target's `tags`. It is safe for concurrent use.
func (p *Project) Aliases(ctx context.Context, t target.Target) ([]string, error) {
	image := p.keyed[t.ID()]
	var tags []string
	for _, text := range image.declared.Tags {
		tag, err := p.alias(ctx, image, text)
		if err != nil {
			return nil, errors.Join(err, p.Origin(ctx).Problem)
		}
		if tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

func (p *Project) alias(ctx context.Context, image *cell, text config.Text) (string, error) {
	data := p.tagData(ctx, image)
	tag, err := p.renderTag(text, data)
	if err == nil || data.branch() == "" {
		return tag, err
	}
	// The branch's name may be what makes the tag too long, or one of imgkey's own forms.
	branch := data.branch()
	data.branch = func() string {
		return branch[:min(len(branch), shortBranch)] + "_" + hashing.Key(hashing.Text(p.Branch(ctx))).Hex()[:8]
	}
	if shorter, again := p.renderTag(text, data); again == nil {
		return shorter, nil
	}
	return "", err
}

func (p *Project) renderTag(text config.Text, data tagData) (string, error) {
	tag, err := p.expandText(text, data)
	if err != nil || tag == "" {
		return "", err
	}
	if err := checkTag(text, tag); err != nil {
		return "", err
	}
	if kind := cache.ParseTag(tag).Kind; kind != cache.OtherTag && kind != cache.TreeTag {
		return "", text.Errorf("the tag %s has a form that imgkey keeps for its own: choose another", tag)
	}
	return tag, nil
}

// UsesHour reports whether any image has a tag, label or annotation that the lock's hour goes into.
func (p *Project) UsesHour() bool {
	for _, image := range p.Config.Images {
		templates := slices.Concat(
			image.Value.Tags,
			slices.Collect(maps.Values(image.Value.Labels)),
			slices.Collect(maps.Values(image.Value.Annotations)),
		)
		if slices.ContainsFunc(templates, func(text config.Text) bool { return strings.Contains(text.Value, ".Hour") }) {
			return true
		}
	}
	return false
}
