package compare_test

import (
	"archive/tar"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/chunked"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/compare"
)

func bytesOf(n int) string { return strings.Repeat("x", n) }

func withPackages() []layer {
	const site = "opt/conda/lib/python3.12/site-packages/"
	return []layer{
		{
			dpkgStatus("libc6 2.36 installed"),
			file("var/lib/dpkg/info/libc6:amd64.list", "/.\n/lib\n/lib/libc.so\n/usr/share/doc/gone\n"),
			link(tar.TypeSymlink, "lib", "usr/lib"),
			file("usr/lib/libc.so", bytesOf(100)),
			file("deleted", bytesOf(7)),
			file("replaced", bytesOf(20)),
		},
		{
			file(".wh.deleted", ""),
			file("replaced", bytesOf(1)),
			file("opt/conda/conda-meta/numpy-2.1-py312_0.json", `{"files": ["lib/python3.12/site-packages/numpy/core.so"]}`),
			file(site+"numpy/core.so", bytesOf(300)),
			file(site+"numpy-2.1.dist-info/RECORD", "numpy/core.so,,\n"),
			file(site+"tqdm/a,b.py", bytesOf(40)),
			file("opt/conda/bin/tqdm", bytesOf(2)),
			file(site+"tqdm-4.6.dist-info/RECORD", "\"tqdm/a,b.py\",sha256=x,40\r\n../../../bin/tqdm,,\r\n"),
			file("opt/conda/conda-meta/broken-1-0.json", "{"),
		},
	}
}

func TestContentsHaveThePackagesAndWhatIsDeleted(t *testing.T) {
	repo := newRepository(t)
	for _, format := range []chunked.Format{"", chunked.Podman, chunked.Stargz} {
		options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd, Lazy: format}
		image := repo.push(t, "x", testbed.Must(pack.AsBuilt(t.Context(), testbed.ImageOf(withPackages()...), options)))
		if format != "" {
			forbidReading(t, image.Layers)
		}
		contents := testbed.Must(compare.ContentsOf(t.Context(), repo.client, image))
		check(t, fmt.Sprintf("the packages with the format %q", format), contents.Packages, []compare.Package{
			{Manager: "conda", Name: "numpy", Version: "2.1-py312_0", Size: 300},
			{Manager: "deb", Name: "libc6", Version: "2.36", Size: 100},
			{Manager: "pip", Name: "tqdm", Version: "4.6", Size: 42},
		})
		testbed.Equal(t, "what is deleted", contents.Deleted, 27)
	}
}

func TestContentsOfADeltaComeFromItsFileList(t *testing.T) {
	repo := newRepository(t)
	files := layer{file("a", "123"), link(tar.TypeLink, "b", "a"), file("c", "123"), file("empty", "")}
	options := pack.Options{Dir: t.TempDir(), Compression: cache.Zstd}
	delta := testbed.Must(pack.Delta(t.Context(), testbed.ImageOf(files), 0, nil, options))
	listTag := cache.Tag{Kind: cache.FilesTag, ID: delta.Image.Digest().Hex}
	repo.push(t, listTag.String(), cache.SideObject(nil, testbed.Must(delta.List.Blob())))
	image := repo.push(t, "x", delta.Image)
	forbidReading(t, image.Layers)

	got := testbed.Must(compare.ContentsOf(t.Context(), repo.client, image)).Files
	slices.SortFunc(got, func(a, b compare.File) int { return slices.Compare(a.Names, b.Names) })
	check(t, "the files", got, []compare.File{{Names: []string{"a", "b"}, Size: 3}, {Names: []string{"c"}, Size: 3}})
}
