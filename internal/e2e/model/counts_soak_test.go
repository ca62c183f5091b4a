//go:build testbed && soak

package model_test

const (
	sequences            = 200
	sequencesWithEngines = 12
	lengthWithEngines    = sequenceLength
)
