//go:build testbed

package compat_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// TestTheAPIIsCompatible guards package resolve, which is the only one that other programs may rely on.
func TestTheAPIIsCompatible(t *testing.T) {
	t.Parallel()
	current := writeAPI(t, testbed.Root())
	apis := map[*release]string{}
	for _, r := range releases {
		apis[r] = writeAPI(t, r.source(t))
		if breaks := breakingChanges(t, apis[r], current); len(breaks) > 0 {
			t.Errorf("a program written against %s would break:\n%s", r.commit, strings.Join(breaks, "\n"))
		}
	}

	// The check must be able to fail. Going back a release removes a name, a method, and a field behind an alias.
	breaks := breakingChanges(t, apis[secondRelease], apis[firstRelease])
	for _, want := range []string{
		"ParseAge: removed",
		"(*Resolver).Rollback: removed",
		"MembersOfFlags.Bake: removed",
	} {
		if !slices.Contains(breaks, want) {
			t.Errorf("going back a release does not give %q, but only:\n%s", want, strings.Join(breaks, "\n"))
		}
	}
}

func TestOnlyAMoveIsExcused(t *testing.T) {
	const internal = "github.com/imgkey/imgkey/resolve/internal/"
	excused := map[string]bool{
		"Values: changed from " + internal + "config.Cell to " + internal + "project/config.Cell":  true,
		"F: changed from func([]" + internal + "a.T) int to func([]" + internal + "b/a.T) int":     true,
		"Flags: changed from " + internal + "project.Flags to Flags":                               true,
		"Values: changed from " + internal + "config.Cell to " + internal + "project/config.Value": false,
		"F: changed from func([]" + internal + "a.T) int to func([]" + internal + "b/a.T) string":  false,
		"K: changed from github.com/imgkey/imgkey/hashing.Key to " + internal + "a.Key":            false,
		"ErrMiss: removed": false,
	}
	for change, want := range excused {
		testbed.Equal(t, change, isOnlyAMove(change), want)
	}
}

// writeAPI has apidiff describe package resolve of a source tree, and returns the path of the description.
func writeAPI(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	pkg := filepath.Join(source, "resolve")

	// An overlay adds a file to the package without touching the source tree.
	overlay := map[string]map[string]string{
		"Replace": {filepath.Join(pkg, "members_for_apidiff.go"): filepath.Join(dir, "members.go")},
	}
	testbed.Write(t, dir, testbed.Files{
		"members.go":   memberTypes(exportedTypes(t, pkg)),
		"overlay.json": string(testbed.Must(json.Marshal(overlay))),
	})

	m := testbed.Developer(t, source)
	m.Setenv("GOFLAGS", m.Output("go", "env", "GOFLAGS")+" -overlay="+filepath.Join(dir, "overlay.json"))
	api := filepath.Join(dir, "api")
	m.Output("apidiff", "-w", api, "./resolve")
	return api
}

// memberTypes returns a Go file that embeds each type in a struct. For an alias into another package apidiff compares
// only the name, whereas for a struct it compares the promoted fields and methods.
func memberTypes(names []string) string {
	var file strings.Builder
	file.WriteString("package resolve\n")
	for _, name := range names {
		fmt.Fprintf(&file, "type MembersOf%[1]s struct{ %[1]s }\n", name)
	}
	return file.String()
}

// exportedTypes returns the names of the exported types and aliases of the package in dir, but not of generic ones.
func exportedTypes(t *testing.T, dir string) []string {
	t.Helper()
	var names []string
	for _, entry := range testbed.Must(os.ReadDir(dir)) {
		if !strings.HasSuffix(entry.Name(), ".go") || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, entry.Name()), nil, 0)
		testbed.Check(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			spec, isType := node.(*ast.TypeSpec)
			if isType && spec.Name.IsExported() && spec.TypeParams == nil {
				names = append(names, spec.Name.Name)
			}
			_, isFunc := node.(*ast.FuncDecl)
			return !isFunc
		})
	}
	return names
}

// breakingChanges returns apidiff's lines for the changes that would break a program.
func breakingChanges(t *testing.T, oldAPI, newAPI string) []string {
	t.Helper()
	var breaks []string
	report := testbed.NewMachine(t).Output("apidiff", "-incompatible", oldAPI, newAPI)
	for line := range strings.Lines(report) {
		change := strings.TrimPrefix(strings.TrimSpace(line), "- ")
		if !isOnlyAMove(change) {
			breaks = append(breaks, change)
		}
	}
	return breaks
}

// isOnlyAMove reports whether a change says no more than that a type has left an internal package of resolve.
// No program can have imported that package.
func isOnlyAMove(change string) bool {
	_, types, ok := strings.Cut(change, ": changed from ")
	if !ok {
		return false
	}
	internalPackage := regexp.MustCompile(`github\.com/imgkey/imgkey/resolve/internal/[\w/]+\.`)
	before, after, _ := strings.Cut(internalPackage.ReplaceAllString(types, ""), " to ")
	return before == after
}
