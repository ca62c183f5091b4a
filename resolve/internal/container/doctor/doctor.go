// Package doctor checks that this machine has what building and running a project's images takes. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Health is how a check came out.
type Health string

// The outcomes. A warning is of something that only some commands need.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Failing Health = "failed"
)

// Diagnosis is one thing that a first run needs.
type Diagnosis struct {
	Name   string `json:"name"`
	Health Health `json:"health"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// subject names a check.
type subject string

func (s subject) healthy(detail string) Diagnosis {
	return Diagnosis{Name: string(s), Health: Healthy, Detail: detail}
}

func (s subject) warning(detail, fix string) Diagnosis {
	return Diagnosis{Name: string(s), Health: Warning, Detail: detail, Fix: fix}
}

func (s subject) failing(detail, fix string) Diagnosis {
	return Diagnosis{Name: string(s), Health: Failing, Detail: detail, Fix: fix}
}

// Limit is how long all checks together may take.
const Limit = 5 * time.Second

// Doctor is what is checked.
type Doctor struct {
	Project    *project.Project
	Engine     func(context.Context) (*engine.Engine, error)
	Dir        cachedir.Dir
	Registry   *registry.Client
	Registries target.Registries
}

// Unreadable is the only diagnosis of a project that cannot be opened.
func Unreadable(err error) Diagnosis {
	return subject("config").failing(err.Error(), "correct that, and run doctor again for the rest")
}

// Check runs all checks side by side.
func (d Doctor) Check(ctx context.Context) []Diagnosis {
	names := d.Project.KnownNames()
	config := d.checkConfig(ctx, names)

	checks := slices.Concat(
		[]check{d.checkGit, d.checkEngine, d.checkBuilder, d.checkDisk},
		d.registryChecks(names),
		[]check{checkLazy},
	)
	ctx, cancel := context.WithTimeoutCause(ctx, Limit, fmt.Errorf("there was no answer in %s", Limit))
	defer cancel()
	all := make([]Diagnosis, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { all[i] = check(ctx) })
	}
	running.Wait()
	return append([]Diagnosis{config}, all...)
}

type check func(context.Context) Diagnosis

func (d Doctor) registryChecks(names []string) []check {
	if d.Registries == nil {
		return []check{func(context.Context) Diagnosis {
			return subject("registry").warning("there is none, so images stay on this machine",
				"set `registry` in imgkey.yaml, or IMGKEY_REGISTRY")
		}}
	}
	image := "ci"
	if len(names) > 0 {
		image, _, _ = strings.Cut(names[0], ":")
	}
	var checks []check
	for _, name := range d.Registries {
		checks = append(checks, func(ctx context.Context) Diagnosis { return d.checkRegistry(ctx, name, image) })
	}
	return checks
}
