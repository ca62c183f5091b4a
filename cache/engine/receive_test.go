package engine

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
)

func TestUnpackingIsWeighedByTheLayersSizes(t *testing.T) {
	layers := []cache.Blob{
		{Descriptor: v1.Descriptor{Digest: v1.Hash{Hex: "aaaa"}, Size: 100}},
		{Descriptor: v1.Descriptor{Digest: v1.Hash{Hex: "bbbb"}, Size: 300}},
	}
	reply := `{"status": "Pulling from relay", "id": "latest"}
		{"status": "Downloading", "id": "bb", "progressDetail": {"current": 300, "total": 300}}
		{"status": "Already exists", "id": "aa"}
		{"status": "Extracting", "id": "bb", "progressDetail": {"current": 100, "total": 300}}
		{"status": "Pull complete", "id": "bb"}`
	var shares []float64
	err := readReply(strings.NewReader(reply), followUnpacking(layers, func(share float64) {
		shares = append(shares, share)
	}))
	if want := []float64{0.25, 0.5, 1}; err != nil || !slices.Equal(shares, want) {
		t.Errorf("got %v and %v, want %v", shares, err, want)
	}
}
