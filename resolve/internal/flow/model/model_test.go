// Package model_test runs random sequences of commands, by two projects on two machines that share their registries,
// and after each one checks what no sequence may break.
package model_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/flow/flowtest"
)

// checkout is one project on one machine.
type checkout struct {
	machine, project string
	committed, files flowtest.Files
	branch           string
}

// options are the flags of a resolve.
type options struct {
	force, noPush, offline bool
	ages, tiered           bool   // with --max-age; with --read-from the main registry
	registry               string // a path below the world's host
}

var registries = []string{"main", "other"}

// world runs the commands. One that fails is no fault: a fault is what it leaves.
type world interface {
	host() string
	// sync writes a checkout's files, and commits them or switches its branch if it says so.
	sync(c *checkout, commit bool)
	key(c *checkout) hashing.Key
	resolve(c *checkout, o options) (ref string)
	pull(c *checkout, ref string)
	carry(from, to *checkout) // by export and import
	prune(c *checkout)
	rollback(c *checkout)
	promote(c *checkout) // from the main registry to the other
}

// broken is in code that fails its image's test.
const broken = "broken"

// model is what the registries must agree with.
type model struct {
	t         *testing.T
	world     world
	random    *rand.Rand
	checkouts []*checkout
	filesOf   map[hashing.Key]flowtest.Files
	private   map[string]bool   // contents that no commit has
	refs      map[string]string // each project's published references
	seen      map[v1.Hash]published
	puller    *remote.Puller
	steps     []string
}

// published is an image in a registry.
type published struct {
	key    hashing.Key
	files  flowtest.Files
	layers string
}

func newModel(t *testing.T, seed uint64, newWorld func([]*checkout) world) *model {
	t.Helper()
	m := &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), filesOf: map[hashing.Key]flowtest.Files{}, private: map[string]bool{},
		refs: map[string]string{}, seen: map[v1.Hash]published{}, puller: testbed.Must(remote.NewPuller()),
	}
	for _, machine := range []string{"laptop", "runner"} {
		for _, project := range []string{"api", "web"} {
			// The ballast keeps an edit small enough for a delta.
			files := flowtest.Files{"project": project, "code": "first", "ballast": strings.Repeat("x", 4000)}
			m.checkouts = append(m.checkouts, &checkout{machine, project, maps.Clone(files), files, "main"})
		}
	}
	m.world = newWorld(m.checkouts)
	return m
}

// run takes some steps, and returns the first fault with the steps that led to it.
func (m *model) run(steps int) error {
	for range steps {
		if err := m.step(); err != nil {
			return fmt.Errorf("%w, after:\n%s", err, strings.Join(m.steps, "\n"))
		}
	}
	return nil
}

func (m *model) step() error {
	i := m.random.IntN(len(m.checkouts))
	c, twin := m.checkouts[i], m.checkouts[(i+2)%4]
	did := func(format string, args ...any) {
		m.steps = append(m.steps, c.project+" on the "+c.machine+": "+fmt.Sprintf(format, args...))
	}
	sometimes := func() bool { return m.random.IntN(5) == 0 }
	switch n := m.random.IntN(23); {
	case n < 3:
		file, content := []string{"code", ".env"}[m.random.IntN(2)], fmt.Sprintf("<edit %d>", len(m.steps))
		did("write %s to %s", content, file)
		c.files[file], m.private[content] = content, true
		m.world.sync(c, false)
	case n < 6:
		c.files["code"] = fmt.Sprintf("<commit %d>", len(m.steps))
		if sometimes() {
			c.files["code"] += broken
		}
		did("commit %s", c.files["code"])
		c.committed["code"] = c.files["code"]
		m.world.sync(c, true)
	case n < 7:
		c.branch = []string{"main", "topic"}[m.random.IntN(2)]
		did("switch to %s, with the other machine's commit", c.branch)
		c.committed, c.files = maps.Clone(twin.committed), maps.Clone(twin.committed)
		m.world.sync(c, true)
	case n < 15:
		o := options{sometimes(), sometimes(), m.random.IntN(25) == 0, false, false, registries[m.random.IntN(4)/3]}
		o.ages, o.tiered = !o.force && sometimes(), o.registry == "other" && !sometimes()
		var before map[string]v1.Hash
		if o.tiered {
			before = m.tagsOf("main")
		}
		did("resolve %+v", o)
		m.filesOf[m.world.key(c)] = maps.Clone(c.files)
		if ref := m.world.resolve(c, o); ref != "" && !o.noPush && !o.offline {
			m.refs[ref] = c.project
		}
		if o.tiered && !maps.Equal(before, m.tagsOf("main")) {
			return errors.New("the registry that is only read has changed")
		}
	case n < 18:
		ref := m.someRef(c.project)
		did("pull %s", ref)
		m.world.pull(c, ref)
	case n < 19:
		did("export, for the other machine to import")
		m.world.carry(c, twin)
	case n < 21:
		did("rollback")
		m.world.rollback(c)
	case n < 22:
		did("promote")
		m.world.promote(c)
	default:
		did("prune")
		m.world.prune(c)
		maps.DeleteFunc(m.refs, func(_, project string) bool { return project == c.project })
	}
	return m.check()
}

// tagsOf returns the digest of each tag of a registry.
func (m *model) tagsOf(registry string) map[string]v1.Hash {
	repo, digests := testbed.Must(name.NewRepository(m.world.host()+"/"+registry+"/ci")), map[string]v1.Hash{}
	tags, _ := m.puller.List(m.t.Context(), repo) // A repository that does not exist has none.
	for _, tag := range tags {
		digests[tag] = testbed.Must(m.puller.Head(m.t.Context(), repo.Tag(tag))).Digest
	}
	return digests
}

// someRef returns a reference that the project has published, or nothing for the checkout's own.
func (m *model) someRef(project string) string {
	refs := []string{""}
	for _, ref := range slices.Sorted(maps.Keys(m.refs)) {
		if m.refs[ref] == project && strings.Contains(ref, "/main/") {
			refs = append(refs, ref)
		}
	}
	return refs[m.random.IntN(len(refs))]
}

func (m *model) check() error {
	there := map[string]bool{}
	for _, registry := range registries {
		repo := testbed.Must(name.NewRepository(m.world.host() + "/" + registry + "/ci"))
		tags, _ := m.puller.List(m.t.Context(), repo) // A repository that does not exist has none.
		for _, tag := range tags {
			there[repo.Tag(tag).String()] = true
			if kind := cache.ParseTag(tag).Kind; kind == cache.KeyTag || kind == cache.LastTag || kind == cache.OtherTag {
				if err := m.checkImage(repo.Tag(tag)); err != nil {
					return fmt.Errorf("%s: %w", repo.Tag(tag), err)
				}
			}
		}
	}
	for ref, project := range m.refs {
		if !there[ref] {
			return fmt.Errorf("%s is gone, and %s has not pruned", ref, project)
		}
	}
	return nil
}

func (m *model) checkImage(ref name.Tag) error {
	found, err := m.puller.Get(m.t.Context(), ref)
	if err != nil {
		return err
	}
	image, known := m.seen[found.Digest]
	if !known {
		whole := testbed.Must(found.Image())
		image = published{cache.ReadMeta(testbed.Must(whole.Manifest()).Annotations).Key, flowtest.FilesIn(m.t, whole), testbed.LayerBytes(m.t, ref.String())}
		m.seen[found.Digest] = image
	}
	if err := cache.CheckKey(cache.ParseRef(ref.String()), image.key); err != nil {
		return err
	}
	if want := m.filesOf[image.key]; !maps.Equal(image.files, want) {
		return fmt.Errorf("it holds the code %q and the .env %q, and its key %q and %q", image.files["code"], image.files[".env"], want["code"], want[".env"])
	}
	if strings.Contains(image.files["code"], broken) {
		return errors.New("it has failed its test")
	}
	for content := range m.private {
		if strings.Contains(image.layers, content) && image.files["code"] != content && image.files[".env"] != content {
			return fmt.Errorf("a layer holds %s, which only another checkout had", content)
		}
	}
	return nil
}
