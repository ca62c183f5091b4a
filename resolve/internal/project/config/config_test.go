package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/fault"
)

// FuzzParse checks that any text is read, or refused as bad input with the file's name.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"registry: images.invalid/ci\nimages:\n  ci:\n    args: {PY: 3.10}\n    include: [a, {from: b, to: c}]\n",
		"x-base: &base {context: a}\nimages: {a: {<<: *base}, b: {<<: [*base], target: t}}\n---\n",
		"matrices:\n  m: {a: [1, {b: 2}], exclude: [{a: 1}], include: [{c: 3}]}\n" +
			"images: {ci: {matrix: [m, {d: [4]}]}}\n",
		"sources: {s: {git: ., ref-from: {files: [p]}}}\nprune: {older-than: 14d}\n",
		"images: &self {ci: *self}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := Parse([]byte(text))
		if err != nil {
			if !errors.Is(err, fault.ErrInvalid) || !strings.HasPrefix(err.Error(), FileName) {
				t.Fatalf("refused with %v", err)
			}
			return
		}
		for name, matrix := range config.Matrices {
			cells, err := matrix.Cells()
			if len(cells) == 0 && !errors.Is(err, fault.ErrInvalid) {
				t.Errorf("the matrix %q has no cells, and the error %v", name, err)
			}
		}
	})
}
