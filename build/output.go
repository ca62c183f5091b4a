package build

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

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
	if r.filesTo != "" {
		return csvLine("type=local", "dest="+r.filesTo)
	}
	if b.InEngine {
		// Only containerd's store compresses. It would take gzip, on one core a layer.
		return csvLine("type=image", "oci-mediatypes=true", "compression="+cmp.Or(r.Compression, "zstd"))
	}
	compression := "compression=" + cmp.Or(r.Compression, "uncompressed")
	if r.Push == nil {
		return csvLine("type=oci", "tar=false", compression, "dest="+r.path(exportDir))
	}
	fields := []string{
		"type=image",
		"oci-mediatypes=true",
		compression,
		"name=" + r.Push.Repo,
		"push=true",
		"push-by-digest=true",
		"store=false",
		"registry.insecure=" + strconv.FormatBool(r.Push.Insecure),
	}
	for _, name := range slices.Sorted(maps.Keys(r.Push.Annotations)) {
		fields = append(fields, "annotation."+name+"="+r.Push.Annotations[name])
	}
	return csvLine(fields...)
}

// result finds the image where output sent it.
func (b *BuildKit) result(r Request) (Result, error) {
	if b.InEngine {
		return Result{InEngine: r.Tag}, nil
	}
	if r.Push != nil {
		digest, err := pushedDigest(r.path(metadataFile))
		if err != nil {
			return Result{}, fmt.Errorf("the builder did not say what it pushed to %s: %w", r.Push.Repo, err)
		}
		return Result{Pushed: digest}, nil
	}
	index, err := layout.ImageIndexFromPath(r.path(exportDir))
	if err != nil {
		return Result{}, fmt.Errorf("the builder exported no image: %w", err)
	}
	result, err := exported(index)
	result.Compressed = r.Compression != ""
	return result, err
}

func pushedDigest(metadataFile string) (*v1.Hash, error) {
	raw, err := os.ReadFile(metadataFile)
	if err != nil {
		return nil, err
	}
	var metadata struct {
		Digest *v1.Hash `json:"containerimage.digest"`
	}
	if err := json.Unmarshal(raw, &metadata); err != nil {
		return nil, err
	}
	if metadata.Digest == nil {
		return nil, errors.New("its metadata has no digest")
	}
	return metadata.Digest, nil
}

// exported opens the one image of an OCI layout, which may sit in a further index with its attestations.
func exported(index v1.ImageIndex) (Result, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return Result{}, err
	}
	if len(manifest.Manifests) == 0 {
		return Result{}, errors.New("the builder exported no image")
	}
	first := manifest.Manifests[0]
	if first.MediaType.IsIndex() {
		inner, err := index.ImageIndex(first.Digest)
		if err != nil {
			return Result{}, err
		}
		return exported(inner)
	}
	var result Result
	result.Image, err = index.Image(first.Digest)
	if err == nil && len(manifest.Manifests) > 1 {
		result.Attestations, err = index.Image(manifest.Manifests[1].Digest)
	}
	return result, err
}
