//go:build testbed && !soak

package model_test

const sequences, sequencesWithEngines = 12, 1
