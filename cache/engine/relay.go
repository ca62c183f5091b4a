package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/imgkey/imgkey/cache"
)

const (
	relayHost = "127.0.0.1"
	// relayRepoPrefix lets prune recognise the tag that a killed pull has left in the engine.
	relayRepoPrefix = "imgkey-relay-"
)

// A relay is a read-only registry on loopback that serves one image for the length of one pull.
type relay struct {
	image  *cache.Image
	repo   string
	ref    string // what the engine is to pull
	server *http.Server

	abort   func(error) // ends the pull, which the engine would otherwise retry
	reached atomic.Bool // the engine has asked for the image
}

// startRelay serves image until close is called. If a blob cannot be read, the relay calls abort with the error.
func startRelay(ctx context.Context, image *cache.Image, abort func(error)) (*relay, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", relayHost+":0")
	if err != nil {
		return nil, err
	}

	// Other users of the machine can reach the port, but cannot guess the name.
	repo := relayRepoPrefix + strings.ToLower(rand.Text())
	r := &relay{
		image: image,
		repo:  repo,
		ref:   listener.Addr().String() + "/" + repo + ":latest",
		abort: abort,
	}
	r.server = &http.Server{
		Handler:           r,
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	go r.server.Serve(listener) //nolint:errcheck // It returns when the server is closed.
	return r, nil
}

func (r *relay) close() {
	r.server.Close()
}

// ServeHTTP implements as much of the distribution API as a pull needs.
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
	// Opening a layer may take minutes. The engine waits that long for a body, but not for headers.
	if err := http.NewResponseController(w).Flush(); err != nil {
		return
	}
	if req.Method == http.MethodHead {
		return
	}

	ctx := req.Context()
	if err := sendBlob(ctx, w, blob); err != nil && ctx.Err() == nil {
		r.abort(err)
	}
}

// find returns the manifest or the blob that a request's path names.
func (r *relay) find(urlPath string) (cache.Blob, bool) {
	dir, name := path.Split(urlPath)
	switch dir {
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

// sendBlob copies a blob to the engine. It is no error if the engine hangs up.
func sendBlob(ctx context.Context, w io.Writer, blob cache.Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()

	_, err = io.Copy(w, content)
	if _, hungUp := errors.AsType[*net.OpError](err); hungUp {
		return nil
	}
	return err
}

// IsAbandonedRelay reports whether a reference is that of a relay whose process is gone.
func IsAbandonedRelay(ctx context.Context, ref string) bool {
	address, repo, _ := strings.Cut(ref, "/")
	if !strings.HasPrefix(address, relayHost+":") || !strings.HasPrefix(repo, relayRepoPrefix) {
		return false
	}
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return true
	}
	conn.Close()
	return false
}
