package published

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

const (
	statementType       = "application/vnd.in-toto+json"
	emptyConfigType     = "application/vnd.oci.empty.v1+json"
	annotationPredicate = "in-toto.io/predicate-type"
	// annotationAttestation marks a statement of BuildKit's. Nobody has signed it, so it may follow its image to
	// another digest. It is a stored format.
	annotationAttestation = "imgkey.attestation"
)

// attestationKind is what BuildKit has said of an image, such as its SBOM.
func attestationKind() *Kind {
	return &Kind{Name: "attestation", Copied: true, list: listAttestations, carry: carryAttestation, put: putReferrer}
}

func isAttestation(manifest *cache.Image) bool {
	return manifest.Annotations[annotationAttestation] != "" && len(manifest.Layers) == 1
}

func listAttestations(ctx context.Context, r Repo, of v1.Hash) ([]Attachment, error) {
	found, err := r.referrers(ctx, of, isAttestation)
	if registry.IsDenied(err) {
		return r.readReferrers(ctx, of, nil, isAttestation) // putReferrer has then listed them under the tag.
	}
	return found, err
}

// HasAttestations reports whether BuildKit has said anything of a manifest.
func (r Repo) HasAttestations(ctx context.Context, of v1.Hash) (bool, error) {
	found, err := listAttestations(ctx, r, of)
	return found != nil, err
}

func carryAttestation(ctx context.Context, old Attachment, r Repo, to *cache.Image) (Attachment, error) {
	content, err := old.Manifest.Layers[0].Open(ctx)
	if err != nil {
		return Attachment{}, err
	}
	defer content.Close()
	statement, err := io.ReadAll(content)
	if err != nil {
		return Attachment{}, err
	}
	return r.NewAttestation(to, statement)
}

// NewAttestation returns an in-toto statement as an attachment of a manifest. It makes that manifest the statement's
// subject, since BuildKit wrote it of its own, which is not published.
func (r Repo) NewAttestation(of *cache.Image, statement []byte) (Attachment, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(statement, &fields); err != nil {
		return Attachment{}, fmt.Errorf("reading an attestation: %w", err)
	}
	var predicate string
	if err := json.Unmarshal(fields["predicateType"], &predicate); err != nil {
		return Attachment{}, fmt.Errorf("reading an attestation's type: %w", err)
	}
	fields["subject"] = fmt.Appendf(nil, `[{"name":%q,"digest":{"sha256":%q}}]`, r.Name, of.Digest().Hex)
	text, _ := json.Marshal(fields) // It was JSON.

	manifest := cache.Image{
		MediaType:    types.OCIManifestSchema1,
		ArtifactType: statementType,
		Subject:      &v1.Descriptor{MediaType: of.MediaType, Size: int64(len(of.Raw)), Digest: of.Digest()},
		Annotations:  map[string]string{annotationPredicate: predicate, annotationAttestation: "true"},
		Config:       cache.BytesBlob(emptyConfigType, []byte("{}")),
		Layers:       []cache.Blob{cache.BytesBlob(statementType, text)},
	}
	return Attachment{Kind: attestationKind(), Of: of.Digest(), Manifest: manifest.Sealed()}, nil
}
