package resolve_test

import (
	"os"
	"testing"
)

// TestMain keeps the example out of the engine of whoever runs it.
func TestMain(m *testing.M) {
	if err := os.Setenv("DOCKER_HOST", "unix:///nonexistent/engine"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
