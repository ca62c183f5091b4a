package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/dockerapi"
)

// relayPrefix starts the repository of an image on its way through a relay.
const relayPrefix = "imgkey-relay-"

// Receive puts one manifest in the engine and tags it. The engine pulls it from a registry that lasts for this
// call, so it asks only for the layers that it lacks, and unpacks each while the next are still arriving.
// An engine that cannot reach this machine's loopback, such as a remote one or Docker Desktop's, gets a Load.
func (e *Engine) Receive(ctx context.Context, ref cache.Ref, image *cache.Image, dir string) error {
	served, err := e.readable(ctx, image)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	pulling, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Other users of the machine can reach the port, but cannot guess the name.
	r := &relay{image: served, repo: relayPrefix + strings.ToLower(rand.Text()), fail: stop}
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return pulling }}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	defer server.Close()

	temporary := listener.Addr().String() + "/" + r.repo + ":latest"
	defer e.Remove(ctx, temporary) //nolint:errcheck // What stays is a leaving for prune.
	switch err := e.pull(pulling, temporary); {
	case pulling.Err() != nil:
		return context.Cause(pulling)
	case err != nil && !r.reached.Load():
		return e.Load(ctx, ref, image, dir)
	case err != nil:
		return err
	}
	return e.Tag(ctx, temporary, ref.String())
}

func (e *Engine) pull(ctx context.Context, ref string) error {
	if e.podman { // Its API has no way to allow plain HTTP.
		if out, err := exec.CommandContext(ctx, dockerapi.Podman, "pull", "--quiet", "--tls-verify=false", ref).CombinedOutput(); err != nil {
			return fmt.Errorf("podman says: %s", bytes.TrimSpace(out))
		}
		return nil
	}
	reply, err := e.api.ImagePull(ctx, ref, client.ImagePullOptions{})
	if err != nil {
		return err
	}
	return readReply(reply)
}

// relay serves one image by the read side of the distribution API.
type relay struct {
	image   *cache.Image
	repo    string
	fail    context.CancelCauseFunc
	reached atomic.Bool
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/v2/" {
		return
	}
	blob, ok := r.find(req.URL.Path)
	if !ok {
		http.NotFound(w, req)
		return
	}
	r.reached.Store(true)
	w.Header().Set("Content-Type", string(blob.MediaType))
	w.Header().Set("Docker-Content-Digest", blob.Digest.String())
	if blob.Size != unknownSize {
		w.Header().Set("Content-Length", strconv.FormatInt(blob.Size, 10))
	}
	// The engine waits long for a body, but not for headers.
	if http.NewResponseController(w).Flush() != nil || req.Method == http.MethodHead {
		return
	}
	content, err := blob.Open(req.Context())
	if err == nil {
		defer content.Close()
		_, err = io.Copy(w, content)
	}
	if _, hungUp := errors.AsType[*net.OpError](err); err != nil && req.Context().Err() == nil && (!hungUp || content == nil) {
		r.fail(err)
	}
}

func (r *relay) find(urlPath string) (cache.Blob, bool) {
	switch dir, name := path.Split(urlPath); dir {
	case "/v2/" + r.repo + "/manifests/":
		return cache.BytesBlob(r.image.MediaType, r.image.Raw), true
	case "/v2/" + r.repo + "/blobs/":
		for _, blob := range r.image.Blobs() {
			if blob.Digest.String() == name {
				return blob, true
			}
		}
	}
	return cache.Blob{}, false
}

// IsAbandonedRelay reports whether a reference is that of a relay whose process is gone.
func IsAbandonedRelay(ctx context.Context, ref string) bool {
	address, repo, _ := strings.Cut(ref, "/")
	if !strings.HasPrefix(address, "127.0.0.1:") || !strings.HasPrefix(repo, relayPrefix) {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return err != nil
}
