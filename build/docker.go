package build

import "strings"

// dockerCommand spells out a request for `docker build` or `docker buildx build`.
func dockerCommand(b *BuildKit, r Request) commandLine {
	c := commandLine{"docker", "build"}
	if b.buildx {
		c = commandLine{"docker", "buildx", "build"}
	}
	if b.buildx || r.filesTo != "" {
		c.add("output", b.output(r))
	}
	c.add("progress", "plain")
	c.addShared(r)
	if r.Frontend != "" && r.Analysis.BuilderArgs["BUILDKIT_SYNTAX"] == "" {
		c.add("build-arg", "BUILDKIT_SYNTAX="+r.Frontend)
	}
	c.add("attest", r.Attest...)
	c.add("allow", r.Settings.Allow...)
	c.add("cache-to", r.Settings.CacheTo...)
	c.add("cache-from", r.Settings.CacheFrom...)
	c.add("cache-from", r.imports()...)
	if r.wantsInline() {
		c.add("build-arg", "BUILDKIT_INLINE_CACHE=1") // Unlike --cache-to, that works without buildx too.
	}
	if r.NoCache {
		c.add("no-cache", "true")
	} else {
		c.add("no-cache-filter", strings.Join(r.Settings.Uncached, ","))
	}
	if r.Pull {
		c.add("pull", "true")
	}
	if b.InEngine {
		c.add("tag", r.Tag)
	} else if r.Push != nil {
		c.add("metadata-file", r.path(metadataFile))
	}
	return append(c, r.Context)
}
