package flowtest

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// StartRegistry serves a registry from memory, and returns its host. The tests of the wiring use the real one.
func StartRegistry(tb testing.TB) string {
	tb.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	tb.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Checkout is a project's answers to a publisher.
type Checkout struct {
	From  target.Origin
	Clean bool
	Tags  []string
}

// Origin implements publish.Checkout.
func (c Checkout) Origin(context.Context) target.Origin { return c.From }

// Record implements publish.Checkout.
func (c Checkout) Record(_ context.Context, t target.Target) (cache.Meta, error) {
	return cache.Meta{Key: t.Key, Source: c.From.Repository, Project: c.From.Folder, Inheritable: c.Clean, Aliases: c.Tags, Published: time.Now()}, nil
}

// Aliases implements publish.Checkout.
func (c Checkout) Aliases(context.Context, target.Target) (tags, patterns []string, err error) {
	return c.Tags, c.Tags, nil
}

// Annotations implements publish.Checkout.
func (Checkout) Annotations(context.Context, target.Target) (map[string]string, error) {
	return nil, nil
}

// TreeTag implements publish.Checkout.
func (Checkout) TreeTag(context.Context, target.Target) (string, []string, error) {
	return "", nil, errors.New("this checkout has no git")
}
