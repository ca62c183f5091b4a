package project

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/imgkey/imgkey/cache"
)

// tagData is what the templates of `tags` see.
type tagData struct {
	templateData
	commit, branch, hour string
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

// Aliases are an image's extra tags.
type Aliases struct {
	Tags []string
	// Patterns match the tags that other commits and hours of this branch give it, so that prune knows them.
	Patterns []string
}

// Aliases renders and checks an image's `tags`.
func (p *Project) Aliases(ctx context.Context, image *Image) (aliases Aliases, err error) {
	if len(image.declared.Tags) == 0 {
		return aliases, nil
	}
	const anyCommit, anyHour = "\uE000", "\uE001"
	origin := p.Origin(ctx)
	branch := regexp.MustCompile(`[^\w.-]+|^[.-]`).ReplaceAllString(origin.Branch, "_")
	data := p.templateData(image.Values)
	for _, text := range image.declared.Tags {
		tag, err := p.expandText(text, tagData{data, origin.Commit[:min(7, len(origin.Commit))], branch, p.Lock.Hour})
		if err != nil {
			return aliases, err
		} else if tag == "" {
			continue
		}
		if err := checkTag(text, tag); err != nil {
			return aliases, err
		}
		if kind := cache.ParseTag(tag).Kind; kind != cache.OtherTag && kind != cache.TreeTag {
			return aliases, text.Errorf("the tag %s has a form that imgkey keeps for its own: choose another", tag)
		}
		// A template that takes the commit or the hour apart has no pattern but the tag itself.
		pattern := regexp.QuoteMeta(tag)
		if general, err := p.expandText(text, tagData{data, anyCommit, branch, anyHour}); err == nil {
			general = strings.NewReplacer(anyCommit, `[0-9a-f]{7}`, anyHour, `\d{4}(\.\d\d){3}`).Replace(regexp.QuoteMeta(general))
			if matched, _ := regexp.MatchString("^"+general+"$", tag); matched {
				pattern = general
			}
		}
		aliases.Tags, aliases.Patterns = append(aliases.Tags, tag), append(aliases.Patterns, "^"+pattern+"$")
	}
	return aliases, nil
}
