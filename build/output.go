package build

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// Where BuildKit leaves its results, in a request's Dir.
const (
	exportDir    = "out"
	metadataFile = "metadata.json"
)

// output returns the value of --output.
func (b *BuildKit) output(r Request) string {
	var fields []string
	switch {
	case b.InEngine: // Only containerd's store compresses. It would take gzip, on one core a layer.
		fields = []string{"type=image", "oci-mediatypes=true", "compression=" + cmp.Or(r.Compression, "zstd")}
	case r.Push == nil:
		fields = []string{"type=oci", "tar=false", "compression=" + cmp.Or(r.Compression, "uncompressed"), "dest=" + r.path(exportDir)}
	default:
		fields = []string{
			"type=image", "oci-mediatypes=true", "compression=" + cmp.Or(r.Compression, "uncompressed"),
			"name=" + r.Push.Repo, "push=true", "push-by-digest=true", "store=false", "registry.insecure=" + strconv.FormatBool(r.Push.Insecure),
		}
		for _, name := range slices.Sorted(maps.Keys(r.Push.Annotations)) {
			fields = append(fields, "annotation."+name+"="+r.Push.Annotations[name])
		}
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder takes any write.
	return strings.TrimSuffix(line.String(), "\n")
}

// result finds the image where output sent it.
func (b *BuildKit) result(r Request) (Result, error) {
	switch {
	case b.InEngine:
		return Result{InEngine: r.Tag}, nil
	case r.Push == nil:
		result, err := exported(r.path(exportDir))
		result.Compressed = r.Compression != ""
		return result, err
	}
	var metadata struct {
		Digest *v1.Hash `json:"containerimage.digest"`
	}
	raw, err := os.ReadFile(r.path(metadataFile))
	if err == nil {
		err = json.Unmarshal(raw, &metadata)
	}
	if err != nil || metadata.Digest == nil {
		return Result{}, errors.Join(fmt.Errorf("the builder did not say what it pushed to %s", r.Push.Repo), err)
	}
	return Result{Pushed: metadata.Digest}, nil
}

// exported opens the one image of an OCI layout, which may sit in an index with its attestations.
func exported(dir string) (result Result, err error) {
	index, err := layout.ImageIndexFromPath(dir)
	for err == nil {
		var manifest *v1.IndexManifest
		if manifest, err = index.IndexManifest(); err != nil || len(manifest.Manifests) == 0 {
			break
		}
		first := manifest.Manifests[0]
		if first.MediaType.IsImage() {
			if result.Image, err = index.Image(first.Digest); err == nil && len(manifest.Manifests) > 1 {
				result.Attestations, err = index.Image(manifest.Manifests[1].Digest)
			}
			return result, err
		}
		index, err = index.ImageIndex(first.Digest)
	}
	return result, errors.Join(errors.New("the builder exported no image"), err)
}

// logEnd keeps the end of a build's log, where buildx says what failed. Its exit code does not tell.
type logEnd struct{ text []byte }

const logEndSize = 16 << 10

func (l *logEnd) Write(p []byte) (int, error) {
	l.text = append(l.text[max(0, len(l.text)-logEndSize):], p...)
	return len(p), nil
}

func (l *logEnd) blamesPush(repo string) bool {
	return bytes.Contains(l.text, []byte("failed to push "+repo))
}
