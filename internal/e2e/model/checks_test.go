//go:build testbed

package model_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
)

// place is a tag of a repository of the world's host.
type place struct{ repo, tag string }

// expected is what the registries must agree with. It reads them with another client than imgkey's.
type expected struct {
	puller  *remote.Puller
	filesOf map[hashing.Key]testbed.Files
	private map[hashing.Key]bool // the keys that have read a secret
	secrets map[string]bool
	theirs  map[place]string       // the digest of each tag that was set by hand
	kept    map[place]string       // the project whose prune alone may delete each
	before  map[hashing.Key]string // the builds that a rollback must give
	unsure  map[hashing.Key]bool
	undone  map[string]string     // the project that has rolled back each stamp
	seen    map[string]*published // by digest
}

// published is an image in a registry.
type published struct {
	digest string
	meta   cache.Meta
	parts  []cache.Meta
	builds string // when each platform was built
	lazy   bool
	files  []testbed.Files // of each platform
	layers string          // all their bytes, deleted files too
}

// noteKey records what a checkout's key stands for, before anything is built for it.
func (w *world) noteKey(c *checkout) hashing.Key {
	key := w.key(c)
	w.filesOf[key] = maps.Clone(c.files)
	w.private[key] = !c.isClean()
	return key
}

func (w *world) keyPlace(registry string, key hashing.Key) place {
	return place{registry + "/" + image, cache.Tag{Kind: cache.KeyTag, ID: key.Hex()}.String()}
}

func (w *world) reference(at place) name.Tag {
	return testbed.Must(name.NewTag(w.host + "/" + at.repo + ":" + at.tag))
}

func (w *world) tags(repo string) []string {
	tags, _ := w.puller.List(w.t.Context(), w.reference(place{repo, "any"}).Repository) // A new one has none.
	return tags
}

// find returns nil for a tag that does not exist.
func (w *world) find(at place) *published {
	found, err := w.puller.Get(w.t.Context(), w.reference(at))
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		return nil
	}
	testbed.Check(w.t, err)
	digest := found.Digest.String()
	if w.seen[digest] != nil {
		return w.seen[digest]
	}

	doc := testbed.Must(cache.ParseDocument(found.Manifest))
	p := &published{digest: digest, meta: cache.ReadMeta(doc.Annotations), lazy: true}
	manifests := []v1.Hash{found.Digest}
	if doc.Manifests != nil {
		manifests = nil
		for _, child := range doc.Manifests {
			manifests = append(manifests, child.Digest)
		}
	}
	for _, manifest := range manifests {
		ref := w.reference(at).Digest(manifest.String())
		whole := testbed.Must(testbed.Must(w.puller.Get(w.t.Context(), ref)).Image())
		meta := cache.ReadMeta(testbed.Must(whole.Manifest()).Annotations)
		p.parts = append(p.parts, meta)
		p.builds += meta.Built.Format("[04:05.000000]")
		p.files = append(p.files, testbed.FilesIn(w.t, whole))
		p.layers += testbed.LayerBytes(w.t, ref.String())
		for _, layer := range testbed.Must(whole.Manifest()).Layers {
			p.lazy = p.lazy && chunked.Is(layer.Annotations)
		}
	}
	w.seen[digest] = p
	return p
}

// eachImageTag visits the tags that people use.
func (w *world) eachImageTag(visit func(place, *published) error) error {
	for _, registry := range []string{mainRegistry, otherRegistry} {
		repo := registry + "/" + image
		for _, tag := range w.tags(repo) {
			if kind := cache.ParseTag(tag).Kind; kind != cache.KeyTag && kind != cache.LastTag && kind != cache.OtherTag {
				continue
			}
			at := place{repo, tag}
			found := w.find(at)
			if found == nil {
				continue
			}
			if err := visit(at, found); err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
		}
	}
	return nil
}

// checkEveryTag holds at any moment, after a kill too.
func (w *world) checkEveryTag() error {
	for at, digest := range w.theirs {
		if found := w.find(at); found == nil || found.digest != digest {
			return fmt.Errorf("%s was set by hand, and has been moved or deleted", at)
		}
	}
	for at, project := range w.kept {
		if w.find(at) == nil {
			return fmt.Errorf("%s is gone, and %s has not pruned", at, project)
		}
	}
	if err := w.checkBuildCaches(); err != nil {
		return err
	}
	return w.eachImageTag(w.checkImage)
}

// checkBuildCaches holds since a build that read a secret shares no cache, and leaves nothing to one that does.
func (w *world) checkBuildCaches() error {
	repo := mainRegistry + "/" + image
	for _, tag := range w.tags(repo) {
		if cache.ParseTag(tag).Kind != cache.CacheTag {
			continue
		}
		at := w.reference(place{repo, tag})
		index := testbed.Must(cache.ParseDocument(testbed.Must(w.puller.Get(w.t.Context(), at)).Manifest))
		for _, child := range index.Manifests {
			if content := testbed.LayerBytes(w.t, at.Digest(child.Digest.String()).String()); strings.Contains(content, "secret-") {
				return fmt.Errorf("the build cache %s holds what only one checkout had", tag)
			}
		}
	}
	return nil
}

func (w *world) checkImage(at place, image *published) error {
	key := image.meta.Key
	if err := cache.CheckKey(cache.Ref{Tag: at.tag}, key); err != nil {
		return err
	}
	if at.tag == "last" && w.private[key] {
		return errors.New("it has read what no commit has")
	}
	for _, files := range image.files {
		files = maps.Clone(files)
		delete(files, "stamp")
		if want := w.filesOf[key]; !maps.Equal(files, want) {
			return fmt.Errorf("it holds the code %q and the .env %q, and its key %q and %q",
				files["code"], files[".env"], want["code"], want[".env"])
		}
		if strings.Contains(files["code"], broken) {
			return errors.New("it has failed its test")
		}
		for secret := range w.secrets {
			if strings.Contains(image.layers, secret) && files["code"] != secret && files[".env"] != secret {
				return fmt.Errorf("a layer holds %s, which only another checkout had", secret)
			}
		}
	}
	return nil
}

// check holds whenever no command has been left unfinished.
func (w *world) check() error {
	if err := w.checkEveryTag(); err != nil {
		return err
	}
	return w.eachImageTag(func(at place, image *published) error {
		registry, _, _ := strings.Cut(at.repo, "/")
		own := w.find(w.keyPlace(registry, image.meta.Key))
		if w.theirs[at] == "" && own != nil && own.digest != image.digest {
			return errors.New("it names another image than its key's tag does")
		}
		return nil
	})
}

// checkLast holds after the main line has resolved an image that its commit determines.
func (w *world) checkLast(c *checkout, registry string, resolved *published) error {
	if !c.isClean() || c.Git("branch", "--show-current") != "main" {
		return nil
	}
	last := w.find(place{registry + "/" + image, "last"})
	if last == nil || last.meta.Published.Before(resolved.meta.Published) {
		return errors.New("last is behind the main line")
	}
	return nil
}

// checkChildren holds after a rollback.
func (w *world) checkChildren(parent *published) error {
	repo := mainRegistry + "/child"
	for _, tag := range w.tags(repo) {
		if cache.ParseTag(tag).Kind != cache.KeyTag {
			continue
		}
		for i, part := range w.find(place{repo, tag}).parts {
			if built, isChild := part.Parents[parent.meta.Key]; isChild && built.After(parent.parts[i].Built) {
				return fmt.Errorf("the child %s is still on the build that was rolled back", tag)
			}
		}
	}
	return nil
}

// checkNothingWritten looks at the requests since the proxy was last asked.
func (w *world) checkNothingWritten(below string) error {
	for _, request := range w.proxy.Requests() {
		method, path, _ := strings.Cut(request, " ")
		if method != http.MethodGet && method != http.MethodHead && strings.HasPrefix(path, below) {
			return fmt.Errorf("a registry that is only read was sent %s", request)
		}
	}
	return nil
}
