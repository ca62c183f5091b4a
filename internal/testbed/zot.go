package testbed

import (
	"fmt"
	"path/filepath"
	"testing"
)

// StartZot starts an empty zot. Unlike distribution, it has the referrers API and takes only OCI's media types.
func StartZot(tb testing.TB) *Registry {
	tb.Helper()
	dir := tb.TempDir()
	r := &Registry{Host: FreeAddress(), Storage: filepath.Join(dir, "data"), config: filepath.Join(dir, "config.yaml")}
	Write(tb, dir, Files{"config.yaml": fmt.Sprintf(`log: {level: error}
storage: {rootDirectory: %q}
http: {address: 127.0.0.1, port: %q}
`, r.Storage, r.Host[len("127.0.0.1:"):])})
	r.serve(tb, "zot")
	return r
}
