package compare_test

import (
	"archive/tar"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
)

func compareExactly(t *testing.T, before, after *cache.Image) []string {
	t.Helper()
	differences, err := compare.Artifacts(t.Context(), artifact.Read(before), artifact.Read(after), t.TempDir())
	testbed.Check(t, err)
	return differences
}

func TestExactComparisonOfFiles(t *testing.T) {
	a := file("a", "1")
	tests := []struct {
		name          string
		before, after []layer
		want          []string
	}{
		{
			name:   "a time does not count",
			before: []layer{{a}},
			after:  []layer{{edited(a, func(h *tar.Header) { h.ModTime = h.ModTime.Add(time.Hour) })}},
		},
		{
			name:   "the split into layers does not count",
			before: []layer{{a, file("b", "2")}},
			after:  []layer{{file("a", "old"), file("c", "3")}, {a, file("b", "2"), file(".wh.c", "")}},
		},
		{
			name:   "added and removed",
			before: []layer{{a}},
			after:  []layer{{file("b", "1")}},
			want:   []string{"/a removed", "/b added"},
		},
		{
			name:   "content",
			before: []layer{{a}},
			after:  []layer{{file("a", "2")}},
			want:   []string{"/a differs in content"},
		},
		{
			name:   "a symbolic link's target",
			before: []layer{{link(tar.TypeSymlink, "a", "x")}},
			after:  []layer{{link(tar.TypeSymlink, "a", "y")}},
			want:   []string{"/a differs in content"},
		},
		{
			name:   "type",
			before: []layer{{a}},
			after:  []layer{{folder("a")}},
			want:   []string{"/a differs in type"},
		},
		{
			name:   "mode",
			before: []layer{{a}},
			after:  []layer{{edited(a, func(h *tar.Header) { h.Mode |= 0o4000 })}},
			want:   []string{"/a differs in mode"},
		},
		{
			name:   "group",
			before: []layer{{a}},
			after:  []layer{{edited(a, func(h *tar.Header) { h.Gid = 7 })}},
			want:   []string{"/a differs in owner"},
		},
		{
			name:   "an extended attribute",
			before: []layer{{a}},
			after: []layer{{edited(a, func(h *tar.Header) {
				h.PAXRecords = map[string]string{"SCHILY.xattr.user.note": "1"}
			})}},
			want: []string{"/a differs in attributes or hard links"},
		},
		{
			name:   "a copy becomes a hard link",
			before: []layer{{a, file("b", "1")}},
			after:  []layer{{a, link(tar.TypeLink, "b", "a")}},
			want:   []string{"/a differs in attributes or hard links", "/b differs in attributes or hard links"},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			before := packed(t, testbed.ImageOf(test.before...))
			after := packed(t, testbed.ImageOf(test.after...))
			check(t, "the differences", compareExactly(t, before, after), test.want)
		})
	}
}

func TestExactComparisonListsSettingsBeforeFiles(t *testing.T) {
	before := testbed.ImageOf(layer{file("a", "1")})
	after := configured(testbed.ImageOf(layer{file("a", "2")}), func(c *v1.ConfigFile) { c.Config.User = "ci" })
	got := compareExactly(t, packed(t, before), packed(t, after))
	check(t, "the differences", got, []string{`config User added: "ci"`, "/a differs in content"})
}

func TestExactComparisonGoesByPlatform(t *testing.T) {
	manifest := func(architecture, content string) *cache.Image {
		image := testbed.ImageOf(layer{file("a", content)})
		return packed(t, configured(image, func(c *v1.ConfigFile) { c.Architecture = architecture }))
	}
	before := cache.Combine([]*cache.Image{manifest("amd64", "1"), manifest("arm64", "2"), manifest("s390x", "3")})
	after := cache.Combine([]*cache.Image{manifest("arm64", "changed"), manifest("amd64", "1")})
	check(t, "the differences", compareExactly(t, before, after), []string{
		"linux/arm64: /a differs in content",
		"platform linux/s390x removed",
	})
}
