package cache

import (
	"strings"
	"testing"
)

func TestTagsAreReadAsTheyAreWritten(t *testing.T) {
	id := strings.Repeat("0a", 20)
	for text, want := range map[string]Tag{
		"key-" + id:               {KeyTag, "", id},
		"base-cuda12.1-key-" + id: {KeyTag, "base-cuda12.1", id},
		"key-key-" + id:           {KeyTag, "key", id},
		id:                        {TreeTag, "", id},
		"gcc11-" + id:             {TreeTag, "gcc11", id},
		"gcc-old-" + id:           {TreeTag, "gcc-old", id},
		"last":                    {LastTag, "", ""},
		"base-last":               {LastTag, "base", ""},
		"old-" + id:               {OldTag, "", id},
		"files-" + id:             {FilesTag, "", id},
		"lease-" + id:             {LeaseTag, "", id},
	} {
		if got := ParseTag(text); got != want || want.String() != text {
			t.Errorf("%s reads as %v, and %v writes as %s", text, got, want, want.String())
		}
	}
	for _, text := range []string{"latest", "blast", "key-0a", "v1-" + id + "0"} {
		if got := ParseTag(text); got.Kind != OtherTag {
			t.Errorf("%s reads as %v", text, got)
		}
	}
}

func FuzzParseTag(f *testing.F) {
	f.Add("base-key-" + strings.Repeat("0a", 20))
	f.Add("x-last")
	f.Fuzz(func(t *testing.T, text string) {
		if tag := ParseTag(text); tag.Kind != OtherTag && !strings.HasPrefix(text, "-") && tag.String() != text {
			t.Errorf("%q reads as %v, which writes as %q", text, tag, tag.String())
		}
	})
}
