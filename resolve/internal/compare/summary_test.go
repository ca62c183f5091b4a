package compare_test

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	fakeregistry "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/compare"
)

// summarize compares two images. The client may be nil if neither is in a registry.
func summarize(t *testing.T, client *registry.Client, before, after *cache.Image) compare.Difference {
	t.Helper()
	difference, err := compare.Manifests(t.Context(), client, before, after)
	testbed.Check(t, err)
	return difference
}

func summarizeLayers(t *testing.T, before, after []layer) compare.Difference {
	t.Helper()
	return summarize(t, nil, packed(t, testbed.ImageOf(before...)), packed(t, testbed.ImageOf(after...)))
}

// forbidReading makes it a failure to read these layers in full.
func forbidReading(t *testing.T, layers []cache.Blob) {
	t.Helper()
	for n := range layers {
		layers[n].Open = func(context.Context) (io.ReadCloser, error) {
			return nil, fmt.Errorf("layer %d must not be read", n)
		}
	}
}

// dpkgStatus returns dpkg's database, given "NAME VERSION STATE" for each package.
func dpkgStatus(packages ...string) testbed.TarEntry {
	var text strings.Builder
	for _, p := range packages {
		fields := strings.Fields(p)
		fmt.Fprintf(&text, "Package: %s\nVersion: %s\nStatus: install ok %s\n", fields[0], fields[1], fields[2])
		text.WriteString("Description: a package\n Version: of a continuation line\n\n")
	}
	return file("var/lib/dpkg/status", text.String())
}

func TestFilesByFolder(t *testing.T) {
	base := layer{file("usr/bin/cc", "12345")}
	tests := []struct {
		name          string
		before, after []layer
		want          []compare.Folder
	}{
		{
			name:   "added, removed and changed",
			before: []layer{{file("etc/same", "1"), file("etc/gone", "12"), file("etc/edited", "1")}},
			after:  []layer{{file("etc/same", "1"), file("etc/new", "1234"), file("etc/edited", "12")}},
			want:   []compare.Folder{{Path: "/etc", Added: 1, Removed: 1, Changed: 1, Growth: 3}},
		},
		{
			name:   "deep files count at the third level",
			before: []layer{{}},
			after:  []layer{{file("top", "1"), file("opt/conda/lib/a", "12"), file("opt/conda/lib/x/y/b", "12")}},
			want:   []compare.Folder{{Path: "/opt/conda/lib", Added: 2, Growth: 4}, {Path: "/", Added: 1, Growth: 1}},
		},
		{
			name:   "the largest change in either direction comes first",
			before: []layer{{file("z/gone", "12345")}},
			after:  []layer{{file("b/new", "12"), file("a/new", "12")}},
			want: []compare.Folder{
				{Path: "/z", Removed: 1, Growth: -5},
				{Path: "/a", Added: 1, Growth: 2},
				{Path: "/b", Added: 1, Growth: 2},
			},
		},
		{
			name:   "a time does not count",
			before: []layer{{file("a", "1")}},
			after:  []layer{{edited(file("a", "1"), func(h *tar.Header) { h.ModTime = h.ModTime.Add(time.Hour) })}},
		},
		{
			name:   "a hard link takes no space",
			before: []layer{{}},
			after:  []layer{{file("a", "123"), link(tar.TypeLink, "b", "a")}},
			want:   []compare.Folder{{Path: "/", Added: 2, Growth: 3}},
		},
		{
			name:   "a deletion from a shared layer",
			before: []layer{base},
			after:  []layer{base, {file("usr/bin/.wh.cc", "")}},
			want:   []compare.Folder{{Path: "/usr/bin", Removed: 1, Growth: -5}},
		},
		{
			name:   "a hard link into a shared layer",
			before: []layer{base},
			after:  []layer{base, {link(tar.TypeLink, "usr/bin/gcc", "usr/bin/cc")}},
			want:   []compare.Folder{{Path: "/usr/bin", Added: 1, Changed: 1}},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			check(t, "the folders", summarizeLayers(t, test.before, test.after).Folders, test.want)
		})
	}
}

func TestPackages(t *testing.T) {
	const site = "opt/conda/lib/python3.11/site-packages/"
	tests := []struct {
		name          string
		before, after []layer
		want          []string
	}{
		{
			name:   "pip",
			before: []layer{{folder(site + "numpy-1.26.0.dist-info"), folder(site + "six-1.16.0-py3.11.egg-info")}},
			after:  []layer{{folder(site + "numpy-2.0.1.dist-info"), folder("lib/dist-packages/pip-24.0.dist-info")}},
			want:   []string{"pip numpy 1.26.0 → 2.0.1", "pip pip added: 24.0", "pip six removed: 1.16.0"},
		},
		{
			name:   "conda",
			before: []layer{{file("conda/conda-meta/ca-certificates-2023.1-h0_0.json", "")}},
			after:  []layer{{file("conda/conda-meta/ca-certificates-2024.2-h0_1.json", ""), file("a-1-2.json", "")}},
			want:   []string{"conda ca-certificates 2023.1-h0_0 → 2024.2-h0_1"},
		},
		{
			name:   "several environments",
			before: []layer{{folder("a/site-packages/x-1.dist-info"), folder("b/site-packages/x-1.dist-info")}},
			after:  []layer{{folder("a/site-packages/x-2.dist-info"), folder("b/site-packages/x-1.dist-info")}},
			want:   []string{"pip x 1 → 1, 2"},
		},
		{
			name:   "dpkg counts only what is installed",
			before: []layer{{dpkgStatus("gcc 11 installed", "vim 9 installed")}},
			after:  []layer{{dpkgStatus("gcc 12 installed", "vim 9 config-files", "zsh 5 half-installed")}},
			want:   []string{"deb gcc 11 → 12", "deb vim removed: 9"},
		},
		{
			name:   "dpkg's database in a shared layer",
			before: []layer{{dpkgStatus("gcc 11 installed")}},
			after:  []layer{{dpkgStatus("gcc 11 installed")}, {dpkgStatus("gcc 11 installed", "git 2 installed")}},
			want:   []string{"deb git added: 2"},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			check(t, "the packages", lines(summarizeLayers(t, test.before, test.after).Packages), test.want)
		})
	}
}

func TestConfig(t *testing.T) {
	before := configured(testbed.ImageOf(), func(c *v1.ConfigFile) {
		c.Config.Env = []string{"CC=gcc", "GONE=1", "PATH=/bin"}
		c.Config.Cmd = []string{"sh"}
	})
	after := configured(testbed.ImageOf(), func(c *v1.ConfigFile) {
		c.Architecture = "arm64"
		c.Config.Env = []string{"PATH=/bin", "EMPTY=", "CC=clang"}
		c.Config.Cmd = []string{"bash", "-l"}
		c.Config.Labels = map[string]string{"team": "ci"}

		// A container notices none of these.
		c.Created = v1.Time{Time: time.Unix(1, 0)}
		c.Config.Hostname = "builder"
		c.Config.Image = "sha256:parent"
	})
	check(t, "the settings", lines(summarize(t, nil, packed(t, before), packed(t, after)).Config), []string{
		`Cmd ["sh"] → ["bash","-l"]`,
		`Env CC "gcc" → "clang"`,
		`Env EMPTY added: ""`,
		`Env GONE removed: "1"`,
		`Label team added: "ci"`,
		`Platform linux/amd64 → linux/arm64`,
	})
}

func TestEqualImagesGiveEmptyListsInJSON(t *testing.T) {
	layers := []layer{{file("a", "1")}}
	difference := summarizeLayers(t, layers, layers)
	difference.Inputs = compare.Inputs(nil, nil)
	got := string(testbed.Must(json.Marshal(difference)))
	if want := `{"before":"","after":"","inputs":[],"config":[],"packages":[],"folders":[]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSharedLayersAreNotRead(t *testing.T) {
	base := layer{file("base", "1")}
	before := packed(t, testbed.ImageOf(base, layer{file("a", "1")}))
	after := packed(t, testbed.ImageOf(base, layer{file("a", "12")}))
	forbidReading(t, before.Layers[:1])
	forbidReading(t, after.Layers[:1])
	want := []compare.Folder{{Path: "/", Changed: 1, Growth: 1}}
	check(t, "the folders", summarize(t, nil, before, after).Folders, want)
}

// repository is in a registry that runs in this process.
type repository struct {
	client *registry.Client
	name   string
}

func newRepository(t *testing.T) repository {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(fakeregistry.New(fakeregistry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return repository{
		client: registry.New(registry.Options{Log: ui.New(io.Discard, ui.Quiet)}),
		name:   server.Listener.Addr().String() + "/ci",
	}
}

// push returns the image as the registry has it.
func (r repository) push(t *testing.T, tag string, image *cache.Image) *cache.Image {
	t.Helper()
	ref := cache.Ref{Repo: r.name, Tag: tag}
	testbed.Check(t, r.client.Put(t.Context(), r.name, image))
	testbed.Check(t, r.client.Tag(t.Context(), ref, image))
	return testbed.Must(r.client.Get(t.Context(), ref))
}

func TestDeltasAreComparedByTheirFileLists(t *testing.T) {
	repo := newRepository(t)
	publish := func(content string) *cache.Image {
		options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd}
		delta := testbed.Must(pack.Delta(t.Context(), testbed.ImageOf(layer{file("a", content)}), 0, nil, options))
		listTag := cache.Tag{Kind: cache.FilesTag, ID: delta.Image.Digest().Hex}
		repo.push(t, listTag.String(), cache.SideObject(nil, testbed.Must(delta.List.Blob())))
		image := repo.push(t, content, delta.Image)
		forbidReading(t, image.Layers)
		return image
	}
	difference := summarize(t, repo.client, publish("1"), publish("12"))
	check(t, "the folders", difference.Folders, []compare.Folder{{Path: "/", Changed: 1, Growth: 1}})
}

func TestLazyImagesAreComparedByTheirTablesOfContents(t *testing.T) {
	repo := newRepository(t)
	publish := func(tag string, layers ...layer) *cache.Image {
		options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd, Lazy: chunked.Podman}
		image := repo.push(t, tag, testbed.Must(pack.AsBuilt(t.Context(), testbed.ImageOf(layers...), options)))
		forbidReading(t, image.Layers)
		return image
	}
	base := layer{dpkgStatus("gcc 11 installed"), file("empty", "")}
	before := publish("before", base)
	after := publish("after", base, layer{dpkgStatus("gcc 12 installed"), file("empty", "")})

	difference := summarize(t, repo.client, before, after)
	check(t, "the folders", difference.Folders, []compare.Folder{{Path: "/var/lib/dpkg", Changed: 1}})
	check(t, "the packages", lines(difference.Packages), []string{"deb gcc 11 → 12"})
}
