// Package build makes an image on a miss: with BuildKit, with a project's own script, or by itself for a plain
// bundle of files. It knows nothing of keys or of where images are published, and never tags in a registry.
package build

import (
	"context"
	"io"
	"path/filepath"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/dockerctx"
)

// Builder makes one image, for one platform.
type Builder interface {
	Build(ctx context.Context, request Request) (Result, error)
}

// Request is a staged build.
type Request struct {
	Dir      string // the builder's own folder, which the caller deletes
	Tag      string // an unused reference, for a builder whose image lands in the engine
	Platform string
	Target   string
	Analysis *dockerctx.Analysis
	Context  string            // the folder that holds the staged context
	Contexts map[string]string // named contexts and pinned bases, as docker's --build-context takes them
	Frontend string            // the pinned form of the image that `# syntax` names
	Settings Settings
	// Compression is what a builder that compresses should give the layers: gzip, zstd, or empty for none.
	Compression string
	Push        *Push // nil to have the image on this machine
	NoCache     bool
	Reuse       Reuse
	Pull        bool     // look for newer bases
	Policy      []byte   // the Dockerfile's .rego file, if it has one
	Attest      []string // as docker's --attest takes them, for a builder that exports
	Log         io.Writer

	filesTo string // the folder for an errand's files, in place of an image
}

// Push is where a builder outside the engine may put its image, by digest. One that cannot exports it instead.
type Push struct {
	Repo        string
	Insecure    bool
	Annotations map[string]string // for its manifest
}

// Result is where a built image is: InEngine, Pushed, or else in Image.
type Result struct {
	InEngine     string   // the request's Tag
	Pushed       *v1.Hash // in the request's Push.Repo
	Image        v1.Image // read on demand from the request's Dir
	Compressed   bool     // Image's layers are on disk as the request's Compression asked
	Steps        []Step
	Attestations v1.Image // whose layers are in-toto statements, if the request asked for any
}

func (r *Request) path(name string) string { return filepath.Join(r.Dir, name) }

// Stage fills in the request's contexts from what was hashed. The first selection is the main context.
// The folders take their names from Dir, which must be new, because BuildKit remembers a context by its name.
func (r *Request) Stage(selections []dockerctx.Selection) error {
	for i, selection := range selections {
		dir := r.path(filepath.Base(r.Dir) + "-" + strconv.Itoa(i))
		if err := selection.Stage(dir); err != nil {
			return err
		}
		if err := dockerctx.Redate(dir, selection.Files); err != nil {
			return err
		}
		if i == 0 {
			r.Context = dir
		} else {
			r.Contexts[selection.Name] = dir
		}
	}
	return nil
}
