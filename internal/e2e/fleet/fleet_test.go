//go:build testbed

package fleet

import (
	"archive/tar"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/imgkey/imgkey/internal/testbed"
)

// fleet is a place in a real registry, which its runners reach through a proxy and the test reaches directly.
type fleet struct {
	*testbed.Proxy
	t        *testing.T
	registry *testbed.Registry
	path     string
}

func newFleet(t *testing.T, settings ...string) *fleet {
	t.Helper()
	return fleetOn(t, testbed.StartRegistry(t, settings...))
}

func fleetOn(t *testing.T, registry *testbed.Registry) *fleet {
	t.Helper()
	return &fleet{Proxy: testbed.StartProxy(t, registry), t: t, registry: registry, path: "p" + strings.ToLower(rand.Text()[:8])}
}

// door returns the same place behind a proxy of its own, so that a fault meets only some runners.
func (f *fleet) door(t *testing.T) *fleet {
	t.Helper()
	other := fleetOn(t, f.registry)
	other.path = f.path
	return other
}

// bundle is a project whose image holds the file /payload, and needs no engine.
func bundle(payload string) testbed.Files {
	return testbed.Files{".ci/docker/Dockerfile": "FROM scratch\nCOPY payload /\n", ".ci/docker/payload": payload}
}

// large returns a payload that does not compress, and is past the size up to which blobs are read whole.
func large(seed string) string {
	data := make([]byte, 1200<<10)
	testbed.Must(mathrand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data))
	return string(data)
}

// laptop is a machine with a bundle and no registry.
func laptop(t *testing.T, payload string) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Write(bundle(payload))
	return m
}

// runner is a machine with a bundle and the registry. Its short limits are for tests that are not about them.
func (f *fleet) runner(payload string) *testbed.Machine {
	m := laptop(f.t, payload)
	m.Setenv("IMGKEY_REGISTRY", f.Host+"/"+f.path)
	m.Setenv("IMGKEY_TIMEOUT", "5s")
	m.Setenv("IMGKEY_LEASE_TIMEOUT", "1s")
	return m
}

func (f *fleet) publish(payload string) testbed.Image {
	f.t.Helper()
	return f.runner(payload).Imgkey("resolve", "--json").Is("built")
}

func (f *fleet) repo() name.Repository {
	return testbed.Must(name.NewRepository(f.registry.Host + "/" + f.path + "/ci"))
}

func tagOf(image testbed.Image) string { return image.Ref[strings.LastIndex(image.Ref, ":")+1:] }

func isAbsent(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// tags returns the tags that start with prefix.
func (f *fleet) tags(prefix string) []string {
	f.t.Helper()
	tags, err := remote.List(f.repo())
	if !isAbsent(err) {
		testbed.Check(f.t, err)
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return !strings.HasPrefix(tag, prefix) })
}

// digest returns what a tag names, or nothing.
func (f *fleet) digest(tag string) string {
	f.t.Helper()
	found, err := remote.Head(f.repo().Tag(tag))
	if isAbsent(err) {
		return ""
	}
	testbed.Check(f.t, err)
	return found.Digest.String()
}

func (f *fleet) image(digest string) v1.Image {
	f.t.Helper()
	image, err := remote.Image(f.repo().Digest(digest))
	testbed.Check(f.t, err)
	return image
}

func (f *fleet) remove(digest string) {
	f.t.Helper()
	testbed.Check(f.t, remote.Delete(f.repo().Digest(digest)))
}

// files reads every blob of an image with a client that is not imgkey's, and that checks each digest.
func files(t *testing.T, image v1.Image) map[string]string {
	t.Helper()
	_, err := image.ConfigFile()
	testbed.Check(t, err)
	flat := mutate.Extract(image)
	defer flat.Close()
	found := map[string]string{}
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, flat)
			testbed.Check(t, err)
			return found
		}
		testbed.Check(t, err)
		content, err := io.ReadAll(archive)
		testbed.Check(t, err)
		found[strings.TrimLeft(header.Name, "./")] = string(content)
	}
}

// holds checks that a reported digest is a whole image, of the reported key and with the payload.
func (f *fleet) holds(reported testbed.Image, payload string) {
	f.t.Helper()
	image := f.image(reported.Digest)
	equal(f.t, "the recorded key", testbed.Must(image.Manifest()).Annotations["imgkey.key"], reported.Key)
	if files(f.t, image)["payload"] != payload {
		f.t.Fatalf("%s has another payload than its checkout", reported.Ref)
	}
}

// allWhole checks that no tag names an incomplete image or one of another key, and returns how many it read.
func (f *fleet) allWhole() int {
	f.t.Helper()
	tags := slices.Concat(f.tags("key-"), f.tags("last"))
	for _, tag := range tags {
		image := f.image(f.digest(tag))
		files(f.t, image)
		if id, isKey := strings.CutPrefix(tag, "key-"); isKey && !strings.HasPrefix(testbed.Must(image.Manifest()).Annotations["imgkey.key"], "sha256:"+id) {
			f.t.Fatalf("%s names the image of another key", tag)
		}
	}
	return len(tags)
}

// engineHolds checks that the engine has a published image's layers under its reference.
func (f *fleet) engineHolds(m *testbed.Machine, image testbed.Image) {
	f.t.Helper()
	want := testbed.Must(f.image(image.Digest).ConfigFile()).RootFS.DiffIDs[0].String()
	equal(f.t, "the engine's layers", m.Docker("image", "inspect", "--format", `{{join .RootFS.Layers " "}}`, image.Ref), want)
}

// exports checks the payload of the image that a machine finds for its checkout.
func exports(t *testing.T, m *testbed.Machine, payload string, flags ...string) {
	t.Helper()
	out := t.TempDir()
	m.Imgkey(append([]string{"export", "-o", out}, flags...)...).OK()
	if testbed.Read(t, out, "payload") != payload {
		t.Fatal("the exported payload is not the checkout's")
	}
}

// pushed uploads an image that is not imgkey's, with no tag.
func (f *fleet) pushed(annotated partial.WithRawManifest) v1.Image {
	f.t.Helper()
	image := annotated.(v1.Image)
	testbed.Check(f.t, remote.Write(f.repo().Digest(testbed.Must(image.Digest()).String()), image))
	return image
}
