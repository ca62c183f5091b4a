package mount

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// A client sends one message over the server's socket, and gets an answer. After a visit, it gets a second answer
// once it has closed its side. All are JSON.

// Request says which image a job wants, and how to reach it.
type Request struct {
	Repo     string
	Manifest v1.Hash
	About    lazy.About
	Registry registry.Options // without a log

	Series  profile.Series
	Command []string    // which the job's profile is kept under
	Owner   *cache.Meta // of that profile; nil if it is to stay on this machine

	CacheLimit int64
	Idle       time.Duration // after which the server ends
}

// message is a visit or an order to stop. With neither, it asks whether the image is in use.
type message struct {
	Visit *Request `json:",omitempty"`
	// Env is the visitor's environment. The server takes it on, since the credentials of an earlier job may have expired.
	Env  []string `json:",omitempty"`
	Stop bool     `json:",omitempty"`
}

type answer struct {
	Failure *failure `json:",omitempty"`
	Ending  bool     `json:",omitempty"` // the server takes no more visits
	InUse   bool     `json:",omitempty"`
	Fetched int64    `json:",omitempty"` // during the visit
	// Earlier is why the server has killed containers that no visitor was waiting for.
	Earlier *failure `json:",omitempty"`
}

// failure is an error on its way from the server.
type failure struct {
	Text       string
	OfRegistry bool
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{Text: fault.Redact(err.Error()), OfRegistry: errors.Is(err, fault.ErrRegistry)}
}

func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.OfRegistry:
		return fault.Registry("%s", f.Text)
	default:
		return errors.New(f.Text)
	}
}

// call is a client's connection.
type call struct {
	conn    *net.UnixConn
	answers *json.Decoder
}

// ask sends a message to the home's server, and returns the first answer. The caller closes the connection.
func (h home) ask(ctx context.Context, m message) (call, answer, error) {
	var conn *net.UnixConn
	err := h.withSocket(func(path string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		return call{}, answer{}, err
	}

	c := call{conn: conn, answers: json.NewDecoder(conn)}
	if err := json.NewEncoder(conn).Encode(m); err != nil {
		conn.Close()
		return call{}, answer{}, err
	}
	first, err := c.await(ctx)
	if err != nil {
		conn.Close()
		return call{}, answer{}, err
	}
	return c, first, nil
}

func (c call) await(ctx context.Context) (answer, error) {
	stop := context.AfterFunc(ctx, func() { c.conn.Close() })
	defer stop()
	var a answer
	err := c.answers.Decode(&a)
	if ctx.Err() != nil {
		return answer{}, context.Cause(ctx)
	}
	return a, err
}
