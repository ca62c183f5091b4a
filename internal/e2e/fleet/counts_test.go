//go:build testbed && !soak

package fleet

const (
	stampedes   = 2
	kills       = 15
	faultedRuns = 40
)
