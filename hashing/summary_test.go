package hashing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/dockerctx"
)

func TestALargeInputListStillNamesTheFolderThatChanged(t *testing.T) {
	var files []dockerctx.File
	for i := range 5000 {
		files = append(files, dockerctx.File{Path: fmt.Sprintf("src/%d/%04d", i/1000, i), Entry: dockerctx.Entry{Kind: dockerctx.Regular}})
	}
	var inputs Inputs
	inputs.AddFiles(File, ".", files)
	before := inputs.Summary()
	if len(before) > maxSummaryFiles || inputs.Diff(before) != nil {
		t.Errorf("the summary has %d names, and differs from its own inputs in %q", len(before), inputs.Diff(before))
	}
	files[3500].Digest[0]++
	if changes := inputs.Diff(before); !slices.Equal(changes, []string{"src/3/ changed"}) {
		t.Errorf("the changes are %q", changes)
	}
}

func TestANewCommitOfASourceIsNamedBriefly(t *testing.T) {
	var before, after Inputs
	before.Add(Source, "source", strings.Repeat("a", 40))
	after.Add(Source, "source", strings.Repeat("b", 40))
	want := []string{"the commit of context source aaaaaaaaaaaa → bbbbbbbbbbbb"}
	if changes := after.Diff(before.Summary()); !slices.Equal(changes, want) {
		t.Errorf("the changes are %q", changes)
	}
}
