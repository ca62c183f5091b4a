//go:build testbed

package pruning

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestReleaseBranchOutlivesAnAbandonedOne(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"content", "git-tree"} {
		t.Run(mode, func(t *testing.T) {
			h := newHosted(t, "")
			h.Setenv("IMGKEY_KEY_MODE", mode)
			h.Git("switch", "-qc", "release/1.0")
			release := h.build("release").Ref
			h.Commit(testbed.Files{"README": "The tip is not the commit that published."})
			h.Git("switch", "-qc", "abandoned", "main")
			abandoned := h.build("abandoned").Ref
			shipped := h.build("shipped").Ref
			recent := h.build("recent").Ref
			h.Git("switch", "-q", "main")
			h.Git("branch", "-qD", "abandoned")
			h.Sh("git reflog expire --expire=now --all && git gc -q --prune=now")
			current := h.build("current").Ref
			h.put(h.get(shipped), "prod")
			h.backdate(release, 365*day)
			for _, ref := range []string{abandoned, shipped, current} {
				h.backdate(ref, 30*day)
			}
			rules := []string{"--keep-refs", "main,release/*", "--older-than", "14d"}

			before := h.stored()
			table := h.Imgkey(append([]string{"prune", "--remote"}, rules...)...).Exits(0, "1 would go", "without --yes").Stdout
			if !strings.Contains(table, "release/1.0 needs it") || h.stored() != before {
				t.Fatalf("without --yes, want a plan and nothing more:\n%s", table)
			}
			plan := h.prune(rules...)
			h.stays(plan, release, "release/1.0 needs it")
			h.stays(plan, shipped, "someone else's tag prod")
			h.stays(plan, recent, "within the limits")
			h.stays(plan, current, "this checkout")
			h.goes(plan, abandoned, "older than")
			if got := before - h.stored(); got != freed(plan) || got == 0 {
				t.Errorf("the plan frees %d bytes, and garbage collection %d", freed(plan), got)
			}
			h.gone(abandoned)
			h.whole(release, shipped, recent, current, h.ref("prod"), h.ref("last"))
			h.Imgkey("resolve", "--json", "--no-build", "--at", "release/1.0").Is("hit")
		})
	}
}

func TestEachKeptCommitIsReadWithItsOwnConfig(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "args: {FLAVOUR: old}")
	tagged := h.build("same").Ref
	h.Commit(nil)
	h.Git("tag", "-am", "one", "v1")
	h.Write(testbed.Files{"imgkey.yaml": "images: {ci: {args: {FLAVOUR: between}}}"})
	between := h.build("same").Ref
	proposed := h.build("proposed").Ref
	h.Git("update-ref", "refs/pull/7/head", h.Commit(nil))
	h.Commit(testbed.Files{"imgkey.yaml": "images: {renamed: {}}\nprune: {keep-refs: ['v*', 'pull/*/head']}"})

	plan := h.prune()
	h.stays(plan, tagged, "v1 needs it")
	h.stays(plan, proposed, "pull/7/head needs it")
	h.goes(plan, between, "no rule keeps it")
	h.goes(h.prune("--keep-refs", "v1"), proposed, "no rule keeps it")
}

func TestKeepCommitsCountsBackFromEachRef(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	refs := []string{h.build("a").Ref, h.build("b").Ref, h.build("c").Ref}
	plan := h.prune("--keep-commits", "2")
	h.goes(plan, refs[0], "no rule")
	h.stays(plan, refs[1], "HEAD~1 needs it")
	h.whole(refs[1:]...)
}

func TestImageBuiltWithFlagsStaysWithItsCommit(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	dropped := h.build("a", "--build-arg", "FLAVOUR=x").Ref
	flagged := h.build("b", "--build-arg", "FLAVOUR=x").Ref
	plain := h.Imgkey("resolve", "--json").Is("built").Ref
	plan := h.prune("--keep-refs", "main")
	h.goes(plan, dropped, "no rule")
	h.stays(plan, flagged, "published from main")

	h.Commit(nil)
	plan = h.prune("--keep-refs", "main", "--build-arg", "FLAVOUR=x")
	h.stays(plan, flagged, "this checkout")
	h.stays(plan, plain, "this checkout")
}

func TestScriptWithNoConfig(t *testing.T) {
	t.Parallel()
	for folder, flags := range map[string][]string{".ci/docker": {"ci"}, "tools": {"ci", "--script", "tools/build.sh"}} {
		t.Run(folder, func(t *testing.T) {
			h := newHosted(t, "")
			h.Git("rm", "-qr", "imgkey.yaml", ".ci")
			var refs []string
			for _, version := range []string{"1", "2", "3"} {
				h.Commit(testbed.Files{folder + "/build.sh": "#!/bin/sh\necho " + version})
				h.Git("tag", "v"+version)
				meta := metaOf(version, 30*day)
				meta.Key = hashing.Key(h.Imgkey(append([]string{"key", "--json"}, flags...)...).Images()[0].Key)
				refs = append(refs, h.put(imageOf(version).Annotated(meta), keyTag(meta)))
			}
			h.Imgkey(append([]string{"prune", "--remote", "--yes", "--keep-refs", "v1"}, flags[1:]...)...).Exits(2, "name them")
			plan := h.prune(append(flags, "--keep-refs", "v1")...)
			h.stays(plan, refs[0], "v1 needs it")
			h.goes(plan, refs[1], "no rule")
			h.stays(plan, refs[2], "this checkout")
		})
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	var refs []string
	for age := 1; age <= 5; age++ {
		meta := metaOf(strconv.Itoa(age), 0)
		meta.Published = meta.Published.AddDate(0, 0, -10*age)
		refs = append(refs, h.put(imageOf(strings.Repeat("shared", 10_000), strings.Repeat(strconv.Itoa(age), 10_000)).Annotated(meta), keyTag(meta)))
	}
	oldestTag := h.direct(refs[4]).Tag
	for rules, want := range map[string][]string{
		"--keep-last 2":                   refs[2:],
		"--older-than 35d":                refs[3:],
		"--older-than 1d --keep-last 4":   refs[4:],
		"--max-size 98kB":                 refs[3:], // The shared layer counts once.
		"--max-size 1kB --keep-last 1":    refs[1:],
		"--keep-tags key-*":               {},
		"--keep-tags " + oldestTag:        refs[:4],
		"--keep-tags ci:" + oldestTag:     refs[:4],
		"--keep-tags other:" + oldestTag:  refs,
		"--max-size 1GB --older-than 45d": refs[4:],
	} {
		got := []string{}
		for _, item := range h.items(append([]string{"prune", "--remote"}, strings.Fields(rules)...)...) {
			if item.Delete {
				got = append(got, item.Ref)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s deletes (-want +got):\n%s", rules, diff)
		}
	}
	if item := h.item(h.items("ls", "--remote"), refs[0]); item.Size-item.Frees != 60_000 || item.Place != "registry" {
		t.Errorf("deleting one image leaves the shared layer, but ls says %+v", item)
	}
	h.Imgkey("prune", "--remote", "--max-size", "1kB", "--keep-last", "1").Exits(0, "over max-size")
}

func TestAThousandCommitsCostOneKeyForEachSetOfInputs(t *testing.T) {
	t.Parallel()
	p := newProject(t, "context: ., dockerfile: .ci/docker/Dockerfile")
	var stream strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&stream, "commit refs/heads/long\ncommitter t <t@example.invalid> %d +0000\ndata 0\n", i)
		if i == 0 {
			stream.WriteString("from refs/heads/main\n")
		}
		fmt.Fprintf(&stream, "M 644 inline src/code\ndata 4\n%04d\nM 644 inline data\ndata 1\n%d\n", i, i%3)
	}
	testbed.Write(t, p.Home, testbed.Files{"stream": stream.String()})
	p.Sh("git fast-import --quiet < ~/stream && git switch -q long")
	p.Imgkey("prune", "--keep-commits", "1000", "--verbose").Exits(0, "1000 kept commits have 3 distinct")
}

func TestWhenUnsureNothingIsDeleted(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	doomed := h.plant("doomed", 30*day)
	h.Git("switch", "-qc", "broken")
	h.Commit(testbed.Files{".ci/docker/Dockerfile": "NOT A DOCKERFILE"})
	h.Git("switch", "-q", "main")
	for name, script := range map[string]string{
		"shallow": "git clone -q --depth 1 file://$PWD ~/shallow", "edited": "cp -r . ~/edited && rm ~/edited/.ci/docker/Dockerfile",
		"bare": "cp -r . ~/bare && rm -r ~/bare/.ci ~/bare/imgkey.yaml", "export": "cp -r . ~/export && rm -rf ~/export/.git",
	} {
		h.Sh(script + " && test -d ~/" + name)
	}
	for rules, phrase := range map[string]string{
		"":                                   "there is no rule",
		"--keep-refs main,relaese/*":         "matches no branch",
		"--keep-refs broken":                 "cannot tell what broken",
		"--keep-refs [":                      "malformed",
		"--keep-last 0":                      "from 1 up",
		"--older-than soon":                  "an age",
		"--max-size big":                     "a size",
		"--keep-last 1 --offline":            "needs a registry",
		"--keep-last 1 --build-cache 1GB":    "does not go with --remote",
		"--keep-refs main -C ~/shallow":      "shallow",
		"--older-than 1d -C ~/edited":        "cannot tell what this checkout needs",
		"--older-than 1d -C ~/bare ci":       "nothing here describes an image",
		"--older-than 1d --context typo ci":  "nothing here describes an image",
		"--keep-commits 3 -C ~/export":       "need a git repository",
		"--older-than 1d --registry-api gcr": "it takes distribution",
	} {
		h.Imgkey(slices.Concat([]string{"prune", "--remote", "--yes"}, strings.Fields(strings.ReplaceAll(rules, "~", h.Home)))...).Exits(2, phrase)
	}
	h.whole(doomed)
}
