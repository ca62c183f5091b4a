package testbed

import (
	"fmt"
	"net"
	"testing"
)

// zotConfig takes the storage folder, the address and the port.
const zotConfig = `log: {level: error}
storage: {rootDirectory: %q}
http: {address: %q, port: %q}
`

// StartZot starts an empty zot. Unlike distribution, it has the referrers API and takes only OCI's media types.
// Only the tests of `make interop` have it.
func StartZot(tb testing.TB) *Registry {
	tb.Helper()
	r := newRegistry(tb)
	address, port, err := net.SplitHostPort(r.Host)
	Check(tb, err)
	r.serve(tb, InteropProgram(tb, "zot"), fmt.Sprintf(zotConfig, r.Storage, address, port))
	return r
}
