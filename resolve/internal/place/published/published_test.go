package published

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
)

var (
	key    = hashing.Key(hashing.Text("key"))
	keyTag = cache.Tag{Kind: cache.KeyTag, ID: key.Hex()}.String()
)

// rig is a repository in memory, whose writes are logged and can be refused.
type rig struct {
	Repo
	t *testing.T

	mu      sync.Mutex
	written []string
	refused func(tag string) bool
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t}
	host := flowtest.StartRegistry(t, func(w http.ResponseWriter, request *http.Request) bool {
		if request.Method != http.MethodPut || !strings.Contains(request.URL.Path, "/manifests/") {
			return false
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		tag := path.Base(request.URL.Path)
		if r.refused != nil && r.refused(tag) {
			w.WriteHeader(http.StatusBadRequest)
			return true
		}
		r.written = append(r.written, tag)
		return false
	})
	log := ui.New(nil, ui.Quiet)
	r.Repo = Repo{Client: registry.New(registry.Options{Host: host, Log: log}), Name: host + "/ci", Log: log}
	return r
}

func (r *rig) refuse(refused func(tag string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refused = refused
	r.written = nil
}

// build returns a new build of the key, which records these tags.
func (r *rig) build(tags ...string) *cache.Image {
	meta := cache.Meta{Key: key, Inheritable: true, Aliases: ExactPatterns(tags)}
	return testbed.Must(flowtest.Build(r.t.TempDir(), meta, flowtest.Files{"stamp": rand.Text()}).Open(r.t.Context()))
}

// move gives the key to an image, and returns that as the registry has it.
func (r *rig) move(to *cache.Image, why Reason, tags ...string) (*cache.Image, error) {
	ctx := r.t.Context()
	from := testbed.Must(r.Current(ctx, keyTag))
	move := Move{Tag: keyTag, From: from, To: to, Why: why, Tags: tags}
	if why == Repack {
		move.Source = from
	}
	_, err := r.Move(ctx, move)
	return testbed.Must(r.Current(ctx, keyTag)), err
}

func (r *rig) names(image *cache.Image, tags ...string) {
	r.t.Helper()
	for _, tag := range tags {
		testbed.Equal(r.t, tag, testbed.Must(r.head(r.t.Context(), tag)), image.Digest())
	}
}

func (r *rig) tagByHand(image *cache.Image, tags ...string) {
	testbed.Check(r.t, r.setAll(r.t.Context(), tags, image))
}

func TestTheOrderOfAMove(t *testing.T) {
	r := newRig(t)
	testbed.Must(r.move(r.build("stable"), Publish, "stable"))
	r.refuse(nil)
	next := r.build("stable")
	list := NewFileList(next, cache.BytesBlob("application/zstd", []byte("list")))
	from := testbed.Must(r.Current(t.Context(), keyTag))
	testbed.Must(r.Move(t.Context(), Move{Tag: keyTag, From: from, To: next, Why: Refresh, Attach: []Attachment{list}}))

	var kinds []string
	for _, tag := range r.written {
		kinds = append(kinds, strings.FieldsFunc(tag, func(c rune) bool { return c == '-' || c == ':' })[0])
	}
	testbed.Equal(t, "the writes", strings.Join(kinds, " "), "sha256 files note note old stable key")
}

func TestOnlyOurOwnTagsMove(t *testing.T) {
	r := newRig(t)
	tree, commit := strings.Repeat("a", 40), strings.Repeat("b", 40)
	r.Trees = flowtest.Trees{tree: true, commit: false}
	first := testbed.Must(r.move(r.build("abc1234"), Publish, "abc1234", "last"))
	testbed.Check(t, r.AddTags(t.Context(), first, []string{"def5678"}))
	theirs := []string{"0000000", "deploy-last", commit, strings.Repeat("c", 40), "prod"}
	r.tagByHand(first, append(theirs, tree)...)
	ours := []string{tree, "abc1234", "def5678", keyTag, "last"}
	testbed.Equal(t, "its own tags", fmt.Sprint(testbed.Must(r.OwnTags(t.Context(), first))), fmt.Sprint(ours))

	second := testbed.Must(r.move(r.build(), Refresh))
	r.names(second, ours...)
	r.names(first, theirs...)

	r.tagByHand(second, "canary")
	testbed.Must(r.move(first, Rollback))
	r.names(first, ours...)
	r.names(second, "canary")
}

func TestThePatternsOfEarlierReleasesStillProve(t *testing.T) {
	evidence := Evidence{Meta: cache.Meta{Key: key, Aliases: []string{"({", `^main-[0-9a-f]{7}$`, `^v1\.0$`}}}
	for tag, want := range map[string]bool{"main-abc1234": true, "v1.0": true, "v1x0": false, "topic-abc1234": false} {
		testbed.Equal(t, tag, evidence.Proves(tag), want)
	}
}

func TestARefusedMoveLeavesEveryTagAsItWas(t *testing.T) {
	for _, refused := range []string{"note-", "stable", "key-"} {
		t.Run(refused, func(t *testing.T) {
			r := newRig(t)
			first := testbed.Must(r.move(r.build("latest", "stable"), Publish, "last", "latest", "stable"))
			r.refuse(func(tag string) bool { return strings.HasPrefix(tag, refused) })
			next := r.build()
			if _, err := r.move(next, Refresh); err == nil {
				t.Error("the move succeeded")
			}
			r.names(first, keyTag, "last", "latest", "stable")
			r.names(next, OldTag(next.Digest()))
		})
	}
}

func TestAFirstImageGetsItsKeysTagDespiteARefusedAlias(t *testing.T) {
	r := newRig(t)
	r.refuse(func(tag string) bool { return tag == "stable" })
	image := r.build("stable")
	if _, err := r.move(image, Publish, "stable"); err == nil {
		t.Error("the refusal is not reported")
	}
	r.names(image, keyTag)
}

func TestTheLoserOfARaceLeavesItsTagsWithTheWinner(t *testing.T) {
	r := newRig(t)
	winner := testbed.Must(r.move(r.build(), Publish))
	digest := testbed.Must(r.Move(t.Context(), Move{Tag: keyTag, To: r.build("stable"), Why: Publish, Tags: []string{"stable"}}))
	testbed.Equal(t, "the digest", digest, winner.Digest())
	r.names(winner, keyTag, "stable")
}

func TestARepackIsTheSameBuild(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	first := testbed.Must(r.move(r.build(), Publish))
	second := r.build()
	attestation := testbed.Must(r.NewAttestation(second, []byte(`{"predicateType":"sbom"}`)))
	list := NewFileList(second, cache.BytesBlob("application/zstd", []byte("list")))
	testbed.Must(r.Move(ctx, Move{Tag: keyTag, From: first, To: second, Why: Refresh, Attach: []Attachment{list, attestation}}))
	r.tagByHand(list.Manifest, "sha256-"+second.Digest().Hex+".sig")

	meta := second.Meta()
	meta.Published = time.Now()
	repacked := testbed.Must(r.move(second.Annotated(meta), Repack))
	testbed.Equal(t, "a rollback goes to", testbed.Must(r.BeforeRefresh(ctx, repacked)).Digest(), first.Digest())
	kindsOf := func(repo Repo, image *cache.Image) string {
		var names []string
		for _, attachment := range testbed.Must(repo.Attachments(ctx, image.Digest())) {
			names = append(names, attachment.Kind.Name)
		}
		return strings.Join(names, ", ")
	}
	testbed.Equal(t, "what is carried over", kindsOf(r.Repo, repacked), "file list, attestation")

	release := r.Other(r.Name + "-release")
	source := testbed.Must(r.Client.Get(ctx, r.at(second.Digest())))
	testbed.Must(release.Move(ctx, Move{Tag: keyTag, To: source, Why: Promotion, Source: source}))
	testbed.Equal(t, "what is promoted", kindsOf(release, source), "file list, attestation, signature")
}

func TestARefusedRepackIsRemembered(t *testing.T) {
	r := newRig(t)
	first := testbed.Must(r.move(r.build(), Publish))
	testbed.Equal(t, "at first", testbed.Must(r.RefusedRepack(t.Context(), first.Digest())), false)
	r.refuse(func(tag string) bool { return tag == keyTag })
	if _, err := r.move(r.build(), Repack); err == nil {
		t.Error("the repack succeeded")
	}
	testbed.Equal(t, "afterwards", testbed.Must(r.RefusedRepack(t.Context(), first.Digest())), true)
}

func TestTagsOfHitsAreRecordedWhereNotesAreImmutable(t *testing.T) {
	r := newRig(t)
	image := testbed.Must(r.move(r.build(), Publish))
	r.refuse(func(tag string) bool { return slices.Contains(r.written, tag) })
	for _, tag := range []string{"one", "two"} {
		testbed.Check(t, r.AddTags(t.Context(), image, []string{tag}))
	}
	testbed.Equal(t, "its own tags", fmt.Sprint(testbed.Must(r.OwnTags(t.Context(), image))), fmt.Sprint([]string{keyTag, "one", "two"}))
}

func TestWithdrawLeavesOthersTags(t *testing.T) {
	r := newRig(t)
	image := testbed.Must(r.move(r.build("stable"), Publish, "last", "stable"))
	r.tagByHand(image, "prod")
	testbed.Check(t, r.Withdraw(t.Context(), keyTag, image))
	tags := testbed.Must(r.Client.Tags(t.Context(), r.Name))
	testbed.Equal(t, "the tags", fmt.Sprint(tags), fmt.Sprint([]string{OldTag(image.Digest()), "prod"}))
	r.names(image, tags...)
}

func TestAnImageThatWasNeverRefreshed(t *testing.T) {
	r := newRig(t)
	if _, err := r.BeforeRefresh(t.Context(), testbed.Must(r.move(r.build(), Publish))); !errors.Is(err, ErrNotRefreshed) {
		t.Errorf("got %v", err)
	}
}

// indexOf returns an index whose two parts are the builds with these numbers, as in "01".
func indexOf(builds string, reproducible bool) *cache.Image {
	var children []*cache.Image
	for i, arch := range []string{"amd64", "arm64"} {
		built := time.Unix(int64(builds[i]), 0)
		config := arch + builds[i:i+1]
		if reproducible {
			config = arch
		}
		children = append(children, &cache.Image{
			Platform:    &v1.Platform{OS: "linux", Architecture: arch},
			Config:      cache.BytesBlob("config", []byte(config)),
			Annotations: cache.Meta{Key: key, Built: built, Published: built}.Annotations(),
		})
	}
	return &cache.Image{Raw: []byte(builds), Children: children}
}

func TestWhereARefreshByPartsBegan(t *testing.T) {
	for history, want := range map[string]string{
		"00 11":             "00",
		"00 10":             "00",
		"00 10 11":          "00",
		"00 01 11":          "00",
		"00 10 11 21":       "11",
		"00 10 11 12 22":    "11",
		"00 10 20":          "10",
		"00 11 21 22":       "11",
		"00 10 11 22":       "11",
		"00 10 22":          "10",
		"00 10 11 21 22 23": "22",
	} {
		for _, reproducible := range []bool{false, true} {
			var indexes []*cache.Image
			for builds := range strings.FieldsSeq(history) {
				indexes = append(indexes, indexOf(builds, reproducible))
			}
			testbed.Equal(t, history, string(startOfLastRefresh(indexes).Raw), want)
		}
	}
}

func TestTheLatestBuildOfAPart(t *testing.T) {
	index := indexOf("11", false)
	joined := index.Children[0]
	earlier, later := indexOf("00", false).Children[0], indexOf("22", false).Children[0]
	part := func(own, index *cache.Image) *cache.Image { return testbed.Must(Part(own, index, "linux/amd64")) }
	testbed.Equal(t, "with no index", part(later, nil), later)
	testbed.Equal(t, "with no tag of its own", part(nil, index), joined)
	testbed.Equal(t, "after a promotion of a later build", part(earlier, index), joined)
	testbed.Equal(t, "before it is joined", part(later, index), later)
}
