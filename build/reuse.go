package build

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// Reuse says what a build may take from earlier builds, and what it leaves for later ones.
type Reuse struct {
	// Inline has the image record its steps, so that a later build can take them from it.
	Inline bool
	// From lists such images, in a registry.
	From     []string
	Insecure bool // that registry has no valid certificate
	// Refreshed parts the steps that ran under one refresh from all others, in every cache. It is zero before the first.
	Refreshed time.Time
	// NotBefore is for a builder that cannot tell steps apart in that way. It takes none that is older.
	NotBefore time.Time
	// MountNamespace parts the build's cache mounts from those of other builds. It is empty for the usual ones.
	MountNamespace string
}

// withReuse returns the request with the options of BuildKit's that have the effect of its Reuse.
func (r Request) withReuse() Request {
	reuse := r.Reuse
	if !reuse.Refreshed.IsZero() {
		// The names of extra hosts are part of each RUN's cache key, and unlike an arg they leave no trace in the image.
		// --no-cache would serve for one build only, and empties the cache mounts.
		host := "refresh-" + strconv.FormatInt(reuse.Refreshed.UnixMicro(), 10) + ".imgkey.invalid"
		r.Settings.AddHost = append(slices.Clone(r.Settings.AddHost), host+":127.0.0.1")
	}
	if reuse.MountNamespace != "" {
		r.setBuilderArg("BUILDKIT_CACHE_MOUNT_NS", reuse.MountNamespace)
	}
	return r
}

func (r *Request) setBuilderArg(name, value string) {
	analysis := *r.Analysis
	analysis.BuilderArgs = map[string]string{}
	maps.Copy(analysis.BuilderArgs, r.Analysis.BuilderArgs)
	analysis.BuilderArgs[name] = value
	r.Analysis = &analysis
}

// wantsInline is false if the user has asked for that already.
func (r Request) wantsInline() bool {
	isInline := func(cache string) bool { return cacheType(cache) == "inline" }
	return r.Reuse.Inline && !slices.ContainsFunc(r.Settings.CacheTo, isInline)
}

// imports returns Reuse.From as values of --cache-from.
func (r Request) imports() []string {
	var values []string
	for _, ref := range r.Reuse.From {
		if r.Reuse.Insecure {
			ref = csvLine("type=registry", "ref="+ref, "registry.insecure=true")
		}
		values = append(values, ref)
	}
	return values
}
