//go:build testbed && !soak

package model_test

const (
	sequences            = 6
	sequencesWithEngines = 1
	lengthWithEngines    = 6
)
