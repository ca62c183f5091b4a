package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

const (
	statementType       = "application/vnd.in-toto+json"
	predicateAnnotation = "in-toto.io/predicate-type"
	// oursAnnotation marks a statement that nobody has signed, and that may therefore follow its image to another digest.
	oursAnnotation = "imgkey.attestation"
)

// statementsOf returns what BuildKit has said of each platform of an image.
func (p Publisher) statementsOf(ctx context.Context, t target.Target, a artifact.Artifact) (all [][]artifact.Statement, err error) {
	if t.Recipe.Attest == nil {
		return nil, nil
	}
	parts, err := artifact.PartsOf(ctx, a)
	for _, part := range parts {
		var statements []artifact.Statement
		switch part := part.(type) {
		case artifact.OnDisk:
			statements = part.Statements
		case artifact.Manifest:
			if statements, err = p.attached(ctx, part.Image); err != nil {
				return nil, err
			}
		}
		if all = append(all, statements); statements == nil {
			p.Log.Warnf("%s: it was not built for this publish, so it has no attestations: `imgkey resolve --force` makes them", t.ID())
		}
	}
	return all, err
}

func (p Publisher) attached(ctx context.Context, manifest *cache.Image) (statements []artifact.Statement, err error) {
	if manifest.Config.Repo == "" {
		return nil, nil
	}
	referrers, err := published.List(ctx, p.Registry, cache.Ref{Repo: manifest.Config.Repo}.At(manifest.Digest()))
	for _, attestation := range referrers {
		if attestation.Annotations[oursAnnotation] == "" || len(attestation.Layers) != 1 {
			continue
		}
		content, err := attestation.Layers[0].Open(ctx)
		if err != nil {
			return nil, err
		}
		statement, err := io.ReadAll(content)
		if content.Close(); err != nil {
			return nil, err
		}
		statements = append(statements, statement)
	}
	return statements, err
}

// attest attaches statements to an image's manifests. BuildKit wrote them of its own manifest, which is not published.
func (p Publisher) attest(ctx context.Context, repo string, image *cache.Image, all [][]artifact.Statement) error {
	for i, statements := range all {
		subject := image.Manifests()[i].Descriptor()
		subject.Platform, subject.Annotations = nil, nil
		for _, statement := range statements {
			var fields map[string]json.RawMessage
			var predicate string
			if err := cmp.Or(json.Unmarshal(statement, &fields), json.Unmarshal(fields["predicateType"], &predicate)); err != nil {
				return fmt.Errorf("reading an attestation: %w", err)
			}
			fields["subject"] = fmt.Appendf(nil, `[{"name":%q,"digest":{"sha256":%q}}]`, repo, subject.Digest.Hex)
			text, _ := json.Marshal(fields) // It was JSON.
			err := published.Attach(ctx, p.Registry, repo, cache.Image{
				MediaType: types.OCIManifestSchema1, ArtifactType: statementType, Subject: &subject,
				Annotations: map[string]string{predicateAnnotation: predicate, oursAnnotation: "true"},
				Config:      cache.BytesBlob("application/vnd.oci.empty.v1+json", []byte("{}")), Layers: []cache.Blob{cache.BytesBlob(statementType, text)},
			}.Sealed())
			if err != nil {
				return err
			}
		}
	}
	return nil
}
