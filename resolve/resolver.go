// Package resolve answers the question of which image belongs to a checkout. It is all that the imgkey command
// does, for Go programs: Open a Resolver, and call the method that has the command's name.
package resolve

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/flow"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/place"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// The kinds of error that a caller may tell apart with errors.Is. They are exit codes 2, 3 and 4.
var (
	ErrInvalid  = fault.ErrInvalid
	ErrMiss     = fault.ErrMiss
	ErrRegistry = fault.ErrRegistry
)

// Flags describes an image as `docker build` would.
type Flags = project.Flags

// KeyMode is the scheme of an image's tag.
type KeyMode = project.KeyMode

// The schemes.
const (
	ContentKeys = project.ContentKeys
	GitTreeKeys = project.GitTreeKeys
)

// Options says which project to open, and where its images live. The zero value is the project of the
// working folder, as its imgkey.yaml describes it.
type Options struct {
	Dir      string
	At       string // a git revision to read in place of the work tree
	CacheDir string
	KeyMode  KeyMode
	Flags    Flags

	Registry string
	// ReadFrom lists other registries to look in, between commas. They are never written to.
	ReadFrom         string
	InsecureRegistry bool
	RegistryAPI      registry.API
	CreateRepository bool          // on ECR, which does not create one on a push
	Timeout          time.Duration // of a request that makes no progress
	Offline          bool          // ask no registry

	Log            io.Writer // for progress, reasons and build logs
	Quiet, Verbose bool
}

// Resolver is one reading of a project. It is not safe for concurrent use.
type Resolver struct {
	project  *project.Project
	registry *registry.Client
	machine  *place.Machine
	log      *ui.Log
	offline  bool
	timeout  time.Duration
	warned   map[string]bool
	close    func()
}

// Open reads a project. The context bounds all reading of a revision. The caller closes the Resolver.
func Open(ctx context.Context, options Options) (*Resolver, error) {
	level := ui.Normal
	if options.Verbose {
		level = ui.Verbose
	} else if options.Quiet {
		level = ui.Quiet
	}
	r := &Resolver{log: ui.New(options.Log, level), offline: options.Offline, warned: map[string]bool{}, close: func() {}}
	dir, err := options.check()
	if err != nil {
		return nil, err
	}
	cacheDir, err := cachedir.Open(options.CacheDir, r.log)
	if err != nil {
		return nil, err
	}
	r.project, err = project.Open(project.Options{
		Dir: dir, Registry: options.Registry, ReadFrom: strings.FieldsFunc(options.ReadFrom, func(c rune) bool { return c == ',' }),
		KeyMode: options.KeyMode, Flags: options.Flags,
		MemoDir: cacheDir.Path(cachedir.Digests), Log: r.log,
	})
	if options.At != "" { // The work tree's config may be broken without that mattering.
		r.project, r.close, err = r.project.At(ctx, options.At)
	}
	if err != nil {
		return nil, err
	}
	r.registry = registry.New(registry.Options{
		Host: r.project.RegistryHost(), Own: r.project.Registry, Others: strings.Join(r.project.Tiers, "/,") + "/",
		Insecure: options.InsecureRegistry, API: options.RegistryAPI,
		CreateRepository: options.CreateRepository, Timeout: options.Timeout, Log: r.log,
	})
	r.machine, r.timeout = r.newMachine(cacheDir), cmp.Or(options.Timeout, registry.DefaultTimeout)
	lazy.Sweep(ctx, cacheDir)
	return r, nil
}

// check returns the working folder.
func (o Options) check() (string, error) {
	if mode := cmp.Or(o.KeyMode, ContentKeys); mode != ContentKeys && mode != GitTreeKeys {
		return "", fault.Invalid("the key mode is %q: it takes content or git-tree", mode)
	}
	if api := cmp.Or(o.RegistryAPI, registry.ECR); api != registry.ECR && api != registry.GHCR && api != registry.Distribution {
		return "", fault.Invalid("the registry API is %q: it takes distribution, ecr or ghcr", api)
	}
	dir, err := filepath.Abs(o.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return "", fault.Invalid("there is no folder %s to work in", cmp.Or(o.Dir, "."))
	}
	return dir, nil
}

// Close frees what reading a revision took.
func (r *Resolver) Close() { r.close() }

// Status is the outcome of a look-up.
type Status string

// The statuses.
const (
	Hit   Status = "hit"
	Miss  Status = "miss"
	Built Status = "built"
)

// Result is what is known of one image.
type Result struct {
	Name   string      `json:"name"` // NAME or NAME:VARIANT
	Key    hashing.Key `json:"key"`
	Ref    string      `json:"ref"`
	Digest string      `json:"digest,omitempty"` // of its manifest; the engine's ID for an image that never had one
	Status Status      `json:"status,omitempty"`
	// Replaced is the digest that the reference had before a refresh or a rollback.
	Replaced string `json:"replaced,omitempty"`
}

func resultOf(t target.Target, status Status, found flow.Found) Result {
	return Result{Name: t.ID(), Key: t.Key, Ref: cmp.Or(found.Ref, t.Ref).String(), Status: status, Digest: found.Digest, Replaced: found.Replaced}
}

// Keys computes the keys of the named images, or of all. It needs no git repository, network or engine.
func (r *Resolver) Keys(ctx context.Context, names ...string) ([]Result, error) {
	targets, err := r.targets(ctx, names...)
	results := make([]Result, len(targets))
	for i, t := range targets {
		results[i] = resultOf(t, "", flow.Found{})
	}
	return results, err
}

// targets returns as soon as the context ends, even from a walk or a read that would go on.
func (r *Resolver) targets(ctx context.Context, names ...string) ([]target.Target, error) {
	if found := strings.Join(r.project.Found(), " and "); found != "" && !r.warned[found] {
		r.warned[found] = true
		r.log.Infof("taking the images from %s", found)
	}
	var targets []target.Target
	done := make(chan error, 1)
	go func() {
		var err error
		targets, err = r.project.Targets(ctx, names...)
		done <- err
	}()
	select {
	case err := <-done:
		for _, warning := range r.project.Unused(targets) {
			if !r.warned[warning] {
				r.warned[warning] = true
				r.log.Warnf("%s", warning)
			}
		}
		return targets, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// one is for the commands that take a single image.
func (r *Resolver) one(ctx context.Context, name string) (target.Target, error) {
	ids, err := r.project.IDs(strings.Fields(name)...)
	if len(ids) > 1 {
		err = fault.Invalid("this takes one image, and there are %d: name one, such as %s", len(ids), ids[0])
	}
	if err != nil {
		return target.Target{}, err
	}
	targets, err := r.targets(ctx, strings.Fields(name)...)
	if err != nil {
		return target.Target{}, err
	}
	return targets[0], nil
}

// online reports whether there is a registry to ask.
func (r *Resolver) online() bool { return r.project.Registry != "" && !r.offline }

func (r *Resolver) needRegistry(what string) error {
	if r.online() {
		return nil
	}
	return fault.Invalid("%s needs a registry: set `registry` in imgkey.yaml or pass --registry, and not --offline", what)
}

// Names returns the names by which the project's images and their cells can be asked for.
func (r *Resolver) Names() []string {
	names := r.project.KnownNames()
	ids, _ := r.project.IDs() // A script's images have no cells.
	for _, id := range ids {
		if strings.Contains(id, ":") {
			names = append(names, id)
		}
	}
	return names
}
