//go:build testbed

package keys_test

import (
	"archive/tar"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 18, "how many builds the property test draws")
)

// contents is all of an image that a container can tell, less times.
type contents struct {
	Files  map[string]string
	Config v1.Config
}

func contentsOf(image v1.Image) contents {
	c := contents{Files: map[string]string{}, Config: testbed.Must(image.ConfigFile()).Config}
	flat := mutate.Extract(image)
	defer flat.Close()
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return c
		}
		testbed.Must(0, err)
		if name := path.Clean("/" + header.Name); !strings.HasPrefix(name, "/bin/") {
			c.Files[name] = fmt.Sprintf("%v %d:%d %s %q", header.FileInfo().Mode(), header.Uid, header.Gid, header.Linkname, testbed.Must(io.ReadAll(archive)))
		}
	}
}

// judge has BuildKit build a folder as it is. The folder must be one that BuildKit has not seen.
func judge(m *testbed.Machine, dir string, flags []string) (contents, error) {
	args := []string{"buildx", "build", "--provenance=false", "--output", "type=oci,tar=false,compression=uncompressed,dest=" + dir + ".oci", dir}
	if result := m.Run("docker", append(args, flags...)...); result.Code != 0 {
		return contents{}, errors.New(result.Stderr)
	}
	index := testbed.Must(layout.ImageIndexFromPath(dir + ".oci"))
	return contentsOf(testbed.Must(index.Image(testbed.Must(index.IndexManifest()).Manifests[0].Digest))), nil
}

// stage stages a drawn build as resolve does.
func stage(t *testing.T, d drawn, dir string) build.Request {
	t.Helper()
	analysis, err := dockerctx.Analyze(dockerctx.Options{Dockerfile: []byte(d.files["Dockerfile"]), Platform: "linux/amd64", Args: d.args})
	testbed.Check(t, err)
	selection, err := analysis.Select(dockerctx.Context{Tree: dockerctx.WorkTree(dir), Ignore: dockerctx.IgnoreFile{Text: []byte(d.files[".dockerignore"])}})
	testbed.Check(t, err)
	testbed.Check(t, hashing.Digest(t.Context(), selection, nil))
	request := build.Request{Dir: dir + "-staged", Platform: "linux/amd64", Analysis: analysis, Log: io.Discard}
	testbed.Write(t, request.Dir, files{"./": ""})
	testbed.Check(t, request.Stage([]dockerctx.Selection{selection}))
	return request
}

func TestBuildKitAgreesWithTheKey(t *testing.T) {
	t.Parallel()
	base, m := testbed.StartRegistry(t).PushBusybox(t), testbed.NewMachine(t)
	m.StartBuildKit()
	var built, assembled, kept uint64
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		d := draw(seed, base)
		check := func(what string, want, got contents, err error) {
			t.Helper()
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("seed %d: %s: %v\n%s\n%s", seed, what, err, diff, d)
			}
		}
		layOut := func(step string) (string, testbed.Result) {
			dir := fmt.Sprintf("%s/seed%d-%s", m.Dir, seed, step)
			testbed.Write(t, dir, d.files)
			// BuildKit takes a file for unchanged when one of the same size and the same nanosecond replaces it.
			for i, name := range slices.Concat(fixedFiles, optionalFiles) {
				if _, drawn := d.files[name]; drawn {
					testbed.Check(t, os.Chtimes(dir+"/"+name, time.Time{}, time.Unix(1e9+int64(i), 0)))
				}
			}
			return dir, m.Imgkey(append([]string{"key", "--context", dir}, d.flags()...)...)
		}
		dir, key := layOut("first")
		want, err := judge(m, dir, d.flags())
		if err != nil {
			continue // The draw makes no image.
		} else if key.Code != 0 {
			t.Errorf("seed %d: BuildKit builds what imgkey refuses: %s\n%s", seed, key.Stderr, d)
			continue
		}
		built++

		request := stage(t, d, dir)
		testbed.Write(t, request.Dir, files{"Dockerfile": string(request.Analysis.Dockerfile), "Dockerfile.dockerignore": "#\n"})
		got, err := judge(m, request.Context, append(drawn{args: request.Analysis.BuilderArgs}.flags(), "-f", request.Dir+"/Dockerfile"))
		check("the staged context gives another image", want, got, err)

		if result, err := (build.Assembler{}).Build(t.Context(), request); !errors.Is(err, build.ErrNotABundle) {
			testbed.Check(t, err)
			check("the assembler gives another image", want, contentsOf(result.Image), nil)
			assembled++
		}

		// Every edit that keeps the key is kept, so that one build judges them all.
		edited := ""
		for i := range 6 {
			before := d
			d = d.edit()
			if dir, again := layOut(fmt.Sprint(i)); again.Stdout == key.Stdout {
				edited = dir
			} else {
				d = before
			}
		}
		if edited != "" {
			got, err := judge(m, edited, d.flags())
			check("edits keep the key and change the image", want, got, err)
			kept++
		}
	}
	t.Logf("of %d draws %d built, %d were assembled, and %d kept their key through edits", *seeds, built, assembled, kept)
	if built < *seeds/2 || assembled < *seeds/8 || kept < *seeds/4 {
		t.Error("too few draws were judged")
	}
}

// Two files of one size and one mtime would look alike to BuildKit.
func TestAStagedFileReplacesAnotherOfItsSize(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	m := project(t, files{"old": "old", "new": "new", "Dockerfile": scratch + "WORKDIR /w\nCOPY old /f\nCOPY new /f\n"}).With(testbed.SharedEngine(t))
	m.Setenv("IMGKEY_REGISTRY", registry.Host)
	equal(t, "from the engine", fileIn(m, m.Output("imgkey", "resolve"), "f"), "new")
	m.StartBuildKit()
	equal(t, "from a remote builder", fileIn(m, m.Output("imgkey", "resolve", "--force"), "f"), "new")
}
