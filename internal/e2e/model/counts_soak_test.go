//go:build testbed && soak

package model_test

const sequences, sequencesWithEngines = 200, 12
