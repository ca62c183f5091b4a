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
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/container/mount"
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
	LeaseTimeout     time.Duration // for the commands that take no Request
	Offline          bool          // ask no registry

	Lazy LazyOptions

	Log            io.Writer // for progress, reasons and build logs
	Quiet, Verbose bool
}

// Resolver is one reading of a project. It is not safe for concurrent use.
type Resolver struct {
	project      *project.Project
	registry     *registry.Client
	machine      place.Machine
	log          *ui.Log
	offline      bool
	lazy         LazyOptions
	leaseTimeout time.Duration
	said         map[string]bool
	resolved     map[string]resolvedTarget // by ID
	reasons      *reasons
	close        func()
}

// Open reads a project. The context bounds all reading of a revision. The caller closes the Resolver.
func Open(ctx context.Context, options Options) (*Resolver, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	dir, err := workingFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	r := &Resolver{
		log:          ui.New(options.Log, options.level()),
		offline:      options.Offline,
		lazy:         options.Lazy,
		leaseTimeout: options.LeaseTimeout,
		said:         map[string]bool{},
		resolved:     map[string]resolvedTarget{},
		reasons:      &reasons{},
		close:        func() {},
	}
	cacheDir, err := cachedir.Open(options.CacheDir, r.log)
	if err != nil {
		return nil, err
	}

	r.project, err = project.Open(ctx, project.Options{
		Dir:      dir,
		Registry: options.Registry,
		ReadFrom: strings.FieldsFunc(options.ReadFrom, func(c rune) bool { return c == ',' }),
		KeyMode:  options.KeyMode,
		Flags:    options.Flags,
		MemoDir:  cacheDir.Path(cachedir.Digests),
		Log:      r.log,
	})
	if options.At != "" { // The work tree's config may be broken without that mattering.
		r.project, r.close, err = r.project.At(ctx, options.At)
	}
	if err != nil {
		return nil, err
	}

	r.registry = registry.New(registry.Options{
		Host:             r.project.RegistryHost(),
		Own:              r.project.Registry,
		Others:           r.project.Tiers,
		Insecure:         options.InsecureRegistry,
		API:              options.RegistryAPI,
		CreateRepository: options.CreateRepository,
		Timeout:          options.Timeout,
		Log:              r.log,
	})
	r.machine = r.newMachine(cacheDir)
	mount.Sweep(ctx, cacheDir)
	return r, nil
}

// Close frees what reading a revision took.
func (r *Resolver) Close() { r.close() }

func (o Options) level() ui.Level {
	switch {
	case o.Verbose:
		return ui.Verbose
	case o.Quiet:
		return ui.Quiet
	default:
		return ui.Normal
	}
}

func (o Options) check() error {
	switch o.KeyMode {
	case "", ContentKeys, GitTreeKeys:
	default:
		return fault.Invalid("the key mode is %q: it takes content or git-tree", o.KeyMode)
	}
	switch o.RegistryAPI {
	case "", registry.ECR, registry.GHCR, registry.Distribution:
	default:
		return fault.Invalid("the registry API is %q: it takes distribution, ecr or ghcr", o.RegistryAPI)
	}
	return nil
}

// workingFolder returns an absolute path with no links.
func workingFolder(given string) (string, error) {
	absent := fault.Invalid("there is no folder %s to work in", cmp.Or(given, "."))
	dir, err := filepath.Abs(given)
	if err != nil {
		return "", absent
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return "", absent
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", absent
	}
	return dir, nil
}
