package resolve

import (
	"cmp"
	"context"

	"github.com/imgkey/imgkey/resolve/internal/container/doctor"
)

type (
	// Health is how a check of Doctor's came out.
	Health = doctor.Health
	// Diagnosis is one thing that a first run needs.
	Diagnosis = doctor.Diagnosis
)

// The outcomes. A warning is of something that only some commands need.
const (
	Healthy = doctor.Healthy
	Warning = doctor.Warning
	Failing = doctor.Failing
)

// Doctor checks what a first run needs. It builds and publishes nothing.
func Doctor(ctx context.Context, options Options) []Diagnosis {
	const longest = doctor.Limit / 2 // So that a request's own error comes first.
	options.Timeout = min(cmp.Or(options.Timeout, longest), longest)
	r, err := Open(ctx, options)
	if err != nil {
		return []Diagnosis{doctor.Unreadable(err)}
	}
	defer r.Close()
	return doctor.Doctor{
		Project:    r.project,
		Engine:     r.machine.Connect,
		Dir:        r.machine.Dir,
		Registry:   r.registry,
		Registries: r.registryNames(),
	}.Check(ctx)
}
