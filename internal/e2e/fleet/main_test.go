//go:build testbed

// Package fleet tests imgkey as many runners use it at once: against a real registry that throttles and fails,
// on machines that are killed and on disks that fill. The soak build tag raises the counts.
package fleet

import (
	"os"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
