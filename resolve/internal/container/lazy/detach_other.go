//go:build !linux

package lazy

// detach has nothing to do where nothing is ever mounted.
func detach(string) {}
