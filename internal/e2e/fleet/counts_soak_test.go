//go:build testbed && soak

package fleet

const (
	stampedes   = 20
	kills       = 200
	faultedRuns = 1000
)
