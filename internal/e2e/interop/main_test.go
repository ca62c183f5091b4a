//go:build interop

// Package interop_test runs imgkey against other people's programs that are too slow to build for `make test`.
// Each program has a file here, and a line in .ci/install-interop.
package interop_test

import (
	"os"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) {
	os.Exit(testbed.Main(m))
}
