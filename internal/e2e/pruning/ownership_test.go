//go:build testbed

package pruning

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestSomeoneElsesTagKeepsADigest(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	commit, unknown := h.Git("rev-parse", "HEAD"), strings.Repeat("ab", 20)
	kept := map[string]string{}
	for _, tag := range []string{
		"prod", commit, unknown, unknown + strings.Repeat("c", 24), "sha-" + commit, "key-" + unknown, "old-" + unknown, "my-last",
		"backup-" + keyTag(metaOf("backup", 0)),
	} {
		content, _, _ := strings.Cut(tag, "-key")
		kept[tag] = h.plant(content, 30*day, tag)
	}
	tree := h.Git("rev-parse", "HEAD:.ci/docker")
	h.Commit(data("second"))
	own := h.plant("own", 30*day, "last", tree)

	plan := h.prune("--older-than", "1d")
	for tag, ref := range kept {
		h.whole(ref, h.ref(tag))
	}
	h.stays(plan, kept[unknown], "someone else's tag "+unknown)
	h.gone(own, h.ref("last"), h.ref(tree))

	plan = h.prune("--older-than", "1d", "--tree-tags")
	h.goes(plan, kept[unknown], "older than")
	h.stays(plan, kept[commit], "someone else's tag "+commit)
}

func TestOnlyThisRepositorysImagesGo(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	fork, undated := metaOf("fork", 30*day), metaOf("undated", 0)
	fork.Source, undated.Published = origin+"-fork", time.Time{}
	others := []string{
		h.put(imageOf("fork").Annotated(fork), keyTag(fork)), h.put(imageOf("undated").Annotated(undated), keyTag(undated)),
		h.put(imageOf("by hand"), "v1"), h.put(imageOf("squatter"), "key-"+strings.Repeat("0", 40)),
	}
	own := h.plant("own", 30*day)
	h.Git("remote", "set-url", "origin", "git@git.example.invalid:Acme/app.git")
	h.stays(h.prune("--older-than", "1d"), others[1], "age is unknown")
	h.whole(others...)
	h.gone(own)
}

func TestTreeTagsFromBeforeImgkeyGoOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	legacy := func(content string, tags ...string) string {
		h.Commit(data(content))
		return h.put(imageOf(content), append([]string{h.Git("rev-parse", "HEAD:.ci/docker")}, tags...)...)
	}
	stale, shipped, current := legacy("stale"), legacy("shipped", "prod"), legacy("current")
	byCommit := h.put(imageOf("by commit"), h.Git("rev-parse", "HEAD"))
	if plan := h.prune("--older-than", "1d"); len(plan) > 0 {
		t.Errorf("want an empty plan, got %+v", plan)
	}
	h.goes(h.prune("--older-than", "1d", "--tree-tags"), stale, "older than")
	h.gone(stale)
	h.whole(shipped, current, byCommit)
}

func TestWhatForceReplacedGoes(t *testing.T) {
	t.Parallel()
	h := newHosted(t, `platforms: [linux/amd64, linux/arm64]`)
	ref := h.build("a").Ref
	replaced := h.get(ref)
	h.Imgkey("resolve", "--force", "--json").Is("built")
	h.prune("--keep-last", "5")
	h.whole(h.byDigest(replaced))
	before := h.stored()
	plan := h.prune("--keep-last", "5", "--keep-replaced", "0")
	h.gone(h.byDigest(replaced), h.byDigest(replaced.Children[0]), h.byDigest(replaced.Children[1]))
	if got := before - h.stored(); got != freed(plan) {
		t.Errorf("the plan frees %d bytes, and garbage collection %d", freed(plan), got)
	}
	h.whole(ref)
	isPart := func(tag string) bool { return cache.ParseTag(tag).Kind == cache.PartTag }
	checked, _ := cache.CheckedRef(h.direct(ref))
	want := []string{checked.Tag, h.direct(ref).Tag, "last", "note-" + h.digest(ref).Hex[:40]}
	if diff := cmp.Diff(want, slices.DeleteFunc(h.tags(), isPart)); diff != "" {
		t.Error(diff)
	}
}

func TestDatedAliasesAndFileListsGoWithTheirImage(t *testing.T) {
	t.Parallel()
	h := newHosted(t, `layers: delta, tags: ["{{.Commit}}-{{.Hour}}"]`)
	night := func(hour, content string) {
		h.Commit(testbed.Files{"imgkey.lock": "version: 1\nhour: " + hour, ".ci/docker/data": content})
		h.Imgkey("resolve").OK()
	}
	night("2024.01.01.05", "old")
	night("2024.01.02.05", "old")
	old := slices.DeleteFunc(h.tags(), func(tag string) bool { return tag == "last" })
	if len(old) != 6 || !slices.ContainsFunc(old, func(tag string) bool { return cache.ParseTag(tag).Kind == cache.FilesTag }) {
		t.Fatalf("want a key and its check, two nights, the note of the second and a file list, got %q", old)
	}
	night("2024.01.03.05", "new")
	want := slices.DeleteFunc(h.tags(), func(tag string) bool { return slices.Contains(old, tag) })

	before := h.stored()
	plan := h.prune("--keep-last", "1")
	if got := before - h.stored(); got != freed(plan) {
		t.Errorf("the plan frees %d bytes, and garbage collection %d", freed(plan), got)
	}
	if diff := cmp.Diff(want, h.tags()); diff != "" {
		t.Error(diff)
	}
	for _, tag := range want {
		h.whole(h.ref(tag))
	}
}

func TestAnIndexTakesOnlyItsOwnChildren(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	old, recent := metaOf("old", 30*day), metaOf("recent", 0)
	own, shared, borrowed, tagged := imageOf("own").Annotated(old), imageOf("shared").Annotated(old), imageOf("borrowed").Annotated(old), imageOf("tagged").Annotated(old)
	doomed := h.put(indexOf(old, own, shared, borrowed, tagged), keyTag(old))
	inUse := h.plant("in use", 30*day)
	kept := []string{
		inUse, h.put(indexOf(recent, shared), keyTag(recent)),
		h.put(indexOf(cache.Meta{}, borrowed, h.get(inUse)), "theirs"), h.put(tagged, "arm64"),
	}
	before := h.stored()
	plan := h.prune("--older-than", "1d")
	h.stays(plan, inUse, "part of an index")
	h.gone(doomed, h.byDigest(own))
	if got := before - h.stored(); got != freed(plan) {
		t.Errorf("the plan frees %d bytes, and garbage collection %d", freed(plan), got)
	}
	h.whole(kept...)
}

func (h hosted) lease(content string, age time.Duration) string {
	meta, lease := metaOf(content, age), imageOf("lease")
	lease.Annotations = map[string]string{
		"imgkey.lease.id": content, "imgkey.lease.holder": "runner-1", "imgkey.lease.beat": "0", "imgkey.lease.since": meta.Published.Format(time.RFC3339),
	}
	return h.put(lease.Sealed(), cache.Tag{Kind: cache.LeaseTag, ID: meta.Key.Hex()}.String())
}

func TestLeasesAndOrphanedFileLists(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	dead, live, publishing := h.lease("dead", 3*day), h.lease("live", time.Hour), h.plant("live", 30*day)
	list, of := imageOf("list"), imageOf("deleted by hand").Digest()
	list.Annotations = map[string]string{"imgkey.files-of": of.String()}
	orphan := h.put(list.Sealed(), cache.Tag{Kind: cache.FilesTag, ID: of.Hex}.String())

	// A publish writes the image by its digest, then its attachments, and its tags last.
	untagged := imageOf("about to be tagged").Annotated(metaOf("about to be tagged", time.Minute))
	h.put(untagged, untagged.Digest().String())
	list.Annotations = map[string]string{"imgkey.files-of": untagged.Digest().String()}
	early := h.put(list.Sealed(), cache.Tag{Kind: cache.FilesTag, ID: untagged.Digest().Hex}.String())

	plan := h.prune("--older-than", "14d")
	h.stays(plan, early, "about to be published")
	h.stays(plan, live, "held by runner-1")
	h.stays(plan, publishing, "being published")
	h.gone(dead, orphan)
	if listed := h.items("ls", "--remote"); len(listed) != 1 {
		t.Errorf("ls lists images alone, got %+v", listed)
	}
}

func TestNamesNarrowAPrune(t *testing.T) {
	t.Parallel()
	h := newHosted(t, `matrix: {v: [a, b]}, variant: "{{.Matrix.v}}", args: {FLAVOUR: "{{.Matrix.v}}"}`)
	old := h.Imgkey("resolve", "--json", "--jobs", "2").Images()
	h.Commit(data("second"))
	h.stays(h.prune("--keep-last", "1"), old[1].Ref, "among the last 1")
	h.prune("--keep-refs", "main", "ci:a")
	h.gone(old[0].Ref, h.ref("a-last"))
	h.whole(old[1].Ref, h.ref("b-last"))
}
