//go:build testbed

package published_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/internal/testbed"
)

// vendorRule says why a registry refuses a manifest, or nothing. get reads a path of the same repository.
type vendorRule func(manifest v1.Manifest, get func(path string) *httptest.ResponseRecorder) string

// quay parses the config of whatever has an image's media type for one.
func quay(manifest v1.Manifest, get func(string) *httptest.ResponseRecorder) string {
	if manifest.Config.MediaType != types.OCIConfigJSON && manifest.Config.MediaType != types.DockerConfigJSON {
		return ""
	}
	var config struct {
		Architecture, OS *string
		RootFS           *struct {
			Type    *string
			DiffIDs *[]string `json:"diff_ids"`
		}
		History []v1.History
	}
	raw := get("blobs/" + manifest.Config.Digest.String()).Body.Bytes()
	switch err := json.Unmarshal(raw, &config); {
	case err != nil || config.Architecture == nil || config.OS == nil:
		return fmt.Sprintf("the config %s has no platform", raw)
	case config.RootFS == nil || config.RootFS.Type == nil || config.RootFS.DiffIDs == nil:
		return fmt.Sprintf("the config %s has no rootfs", raw)
	case config.History != nil && len(config.History) < len(manifest.Layers):
		return "it has less history than layers"
	default:
		return ""
	}
}

// gitLab wants a manifest's subject to be there before it.
func gitLab(manifest v1.Manifest, get func(string) *httptest.ResponseRecorder) string {
	if manifest.Subject != nil && get("manifests/"+manifest.Subject.Digest.String()).Code != http.StatusOK {
		return "its subject is unknown"
	}
	return ""
}

func enforce(t *testing.T, rule vendorRule) testbed.Fault {
	t.Helper()
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		repo, tag, isManifest := strings.Cut(r.URL.Path, "/manifests/")
		if !isManifest || r.Method != http.MethodPut {
			next.ServeHTTP(w, r)
			return
		}
		raw, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(raw))
		var manifest v1.Manifest
		_ = json.Unmarshal(raw, &manifest) // The registry refuses what is no JSON.
		why := rule(manifest, func(path string) *httptest.ResponseRecorder {
			request := httptest.NewRequestWithContext(r.Context(), http.MethodGet, repo+"/"+path, nil)
			request.Header.Set("Accept", string(types.OCIManifestSchema1+","+types.OCIImageIndex))
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, request)
			return answer
		})
		if why != "" {
			t.Errorf("%s is refused: %s", tag, why)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func TestAnImagesWholeLife(t *testing.T) {
	for name, rule := range map[string]vendorRule{"Quay": quay, "GitLab": gitLab} {
		t.Run(name, func(t *testing.T) {
			config := "images: {ci: {layers: delta, provenance: true, tags: ['{{.Commit}}'], lazy: %t}}"
			p := newProject(t, files{
				"imgkey.yaml":           fmt.Sprintf(config, false),
				".ci/docker/Dockerfile": "FROM BASE\nCOPY v ballast /",
				".ci/docker/v":          "1",
				".ci/docker/ballast":    strings.Repeat("x", 4000),
			})
			p.StartBuildKit()
			p.proxy.Inject(enforce(t, rule))
			release := p.proxy.Host + "/release"

			p.resolve().Is("built")
			p.commit(files{".ci/docker/v": "2"})
			p.resolve().Exits(0, "on top of the previous image").Is("built")
			p.resolve("--force").Is("built")
			p.Imgkey("rollback").OK()
			p.commit(files{"imgkey.yaml": fmt.Sprintf(config, true)})
			p.resolve().Exits(0, "for a lazy start").Is("hit")
			p.Imgkey("run", "--lazy", "--network=none", "--", "cat", "/v").Prints("2")
			promoted := p.Imgkey("promote", "--json", "--to", release).Is("hit")

			referrers := release + "/ci:" + strings.Replace(promoted.Digest, ":", "-", 1)
			p.Run("crane", "manifest", referrers).Prints("https://slsa.dev/provenance")
			p.Run("crane", "ls", p.repo("ci")).Prints("reads-", "note-", "files-")
			p.Imgkey("prune", "--remote", "--keep-commits=1", "--keep-replaced=0", "--yes").Exits(0, "deleted 3")
			p.Imgkey("verify", "--remote").Exits(0, "none broken")
		})
	}
}
