package prune

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache/retention"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Rules are those of the config's prune section, spelled as there. Each that is set overrides the config's.
type Rules struct {
	KeepRefs, KeepTags                        []string
	KeepCommits, KeepLast, OlderThan, MaxSize string
	// KeepReplaced is how long an image that a refresh replaced stays for a rollback: 7d unless it is set.
	KeepReplaced string
	// BuildCache is the size to which the caller will trim the engine's cache. As the only rule, it deletes no image.
	BuildCache string
}

// rules are Rules once they are read.
type rules struct {
	retention.Limits
	refs, tags []string
	commits    int
	replaced   time.Duration
}

func (r rules) none() bool {
	return r.Limits == (retention.Limits{}) && r.commits+len(r.refs)+len(r.tags) == 0
}

func readRules(flags Rules, section config.Prune) (rules, error) {
	r := rules{refs: patterns(flags.KeepRefs, section.KeepRefs), tags: patterns(flags.KeepTags, section.KeepTags)}
	for _, pattern := range slices.Concat(r.refs, r.tags) {
		if _, err := path.Match(pattern, ""); err != nil {
			return rules{}, fault.Invalid("the pattern %q is malformed: write a literal [ as [[]", pattern)
		}
	}

	setting := func(flag string, configured config.Text) config.Text {
		return cmp.Or(config.Text{Value: flag}, configured)
	}
	var commitsErr, lastErr, ageErr, sizeErr, replacedErr error
	r.commits, commitsErr = setting(flags.KeepCommits, section.KeepCommits).Count("keep-commits")
	r.KeepLast, lastErr = setting(flags.KeepLast, section.KeepLast).Count("keep-last")
	age := setting(flags.OlderThan, section.OlderThan)
	r.OlderThan, ageErr = age.Age("older-than")
	if r.OlderThan > 0 {
		r.AgeText = age.Value
	}
	r.MaxSize, sizeErr = setting(flags.MaxSize, section.MaxSize).Size("max-size")
	r.replaced, replacedErr = keepReplaced(setting(flags.KeepReplaced, section.KeepReplaced))
	_, cacheErr := config.Text{Value: flags.BuildCache}.Size("build-cache")
	if err := errors.Join(commitsErr, lastErr, ageErr, sizeErr, cacheErr, replacedErr); err != nil {
		return rules{}, err
	}

	if r.none() && flags.BuildCache == "" {
		return rules{}, fault.Invalid("there is no rule: pass --keep-refs, --keep-commits, --keep-tags, --keep-last, " +
			"--older-than or --max-size, or write a `prune` section in imgkey.yaml")
	}
	return r, nil
}

// defaultKeepReplaced lasts until the next weekly refresh.
const defaultKeepReplaced = 7 * 24 * time.Hour

func keepReplaced(text config.Text) (time.Duration, error) {
	switch {
	case text.Value == "":
		return defaultKeepReplaced, nil
	case strings.TrimRight(text.Value, "smhdw") == "0":
		return 0, nil
	default:
		return text.Age("keep-replaced")
	}
}

func patterns(flag []string, configured []config.Text) []string {
	if len(flag) > 0 {
		return flag
	}
	var all []string
	for _, text := range configured {
		all = append(all, text.Value)
	}
	return all
}
