//go:build testbed

// Package recipes_test builds each recipe for real, on local base images and stand-in repositories.
package recipes_test

import (
	"os"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
