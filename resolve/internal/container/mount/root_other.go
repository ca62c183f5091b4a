//go:build !linux

package mount

import "errors"

// Nothing is mounted on any other system: see Possible.

func become(int, int, []int) error { return errors.ErrUnsupported }

func asRoot(func() error) error { return errors.ErrUnsupported }

func detach(string) {}

func detachDead() {}
