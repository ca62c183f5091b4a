package engine

import (
	"fmt"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

func TestAPullIsGivenUpOnlyForLayersThatMatter(t *testing.T) {
	tests := []struct {
		name  string
		sizes []int64 // layers of one size are the same blob
		held  int
		want  []int
	}{
		{name: "an empty engine", sizes: []int64{100, 1}, held: 0},
		{name: "a small change", sizes: []int64{100, 50, 1}, held: 2, want: []int{0, 1}},
		{name: "a small base", sizes: []int64{10, 100}, held: 1},
		{name: "a large base under a small layer", sizes: []int64{50, 2, 100}, held: 2, want: []int{0}},
		{name: "small layers that add up", sizes: []int64{7, 6, 100}, held: 2, want: []int{0}},
		{name: "a blob that is needed higher up", sizes: []int64{5, 100, 5}, held: 2, want: []int{1}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var layers []cache.Blob
			for _, size := range test.sizes {
				descriptor := v1.Descriptor{Size: size, Digest: cache.Hash(fmt.Append(nil, size))}
				layers = append(layers, cache.Blob{Descriptor: descriptor})
			}
			got := layersToRefuse(layers, test.held)
			slices.Sort(got)
			if !slices.Equal(got, test.want) {
				t.Errorf("refuses layers %v, want %v", got, test.want)
			}
		})
	}
}
