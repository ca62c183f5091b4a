// Package lease lets the machines that miss the same key agree on one to build it, through a tag in the registry.
//
// Registries have no conditional write, so the claim is Fischer's: see the lease free, write it, wait for longer
// than anyone else's look and write can take, and look again. The holder keeps rewriting it. A lease is dead when
// a watcher has seen no change for its timeout, by the watcher's own stopwatch: no two clocks are ever compared.
//
// The lease only saves work. Whenever the registry will not carry it, the caller goes on without.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/ui"
)

// DefaultTimeout is how long a holder may be silent.
const DefaultTimeout = time.Minute

const (
	// minTimeout keeps a mistaken setting, ours or a holder's, from flooding the registry.
	minTimeout = time.Second
	// Within one timeout a holder renews this often, so that a few lost writes do not cost it the lease.
	renewalsPerTimeout = 6
	// Within one timeout a watcher looks this often, so that it sees every renewal.
	looksPerTimeout = 30
)

// The annotations of a lease are a stored format: see docs/how-it-works/formats.md.
const (
	annotationID      = "imgkey.lease.id"
	annotationHolder  = "imgkey.lease.holder"
	annotationSince   = "imgkey.lease.since"
	annotationTimeout = "imgkey.lease.timeout"
	annotationBeat    = "imgkey.lease.beat"
	annotationWhole   = "imgkey.lease.whole"

	released = "released" // the last beat
)

// Lease is one process's view of the lease on a key.
type Lease struct {
	registry *registry.Client
	ref      cache.Ref
	whole    hashing.Key
	timeout  time.Duration
	log      *ui.Log
	id       string
	since    time.Time
	written  []v1.Hash
	seen     map[v1.Hash]State
	stop     func() // ends the renewals
}

// Options configures a Lease.
type Options struct {
	Registry *registry.Client
	Repo     string
	Key      hashing.Key
	Whole    hashing.Key // the key of the image, if Key stands for one of its platforms
	Timeout  time.Duration
	Log      *ui.Log
}

// New returns the lease on a key, not yet taken.
func New(options Options) *Lease {
	tag := cache.Tag{Kind: cache.LeaseTag, ID: options.Key.Hex()}
	return &Lease{
		registry: options.Registry,
		ref:      cache.Ref{Repo: options.Repo, Tag: tag.String()},
		whole:    options.Whole,
		timeout:  max(options.Timeout, minTimeout),
		log:      options.Log,
		id:       rand.Text(),
		seen:     map[v1.Hash]State{},
	}
}

// State is a lease as the registry has it.
type State struct {
	Holder string
	Since  time.Time   // by the holder's clock: for people, and for prune after days
	Whole  hashing.Key // as in Options
	Free   bool

	id      string
	beat    string
	timeout time.Duration
}

// Parse reads a manifest's annotations, and reports whether they are a lease's.
func Parse(annotations map[string]string) (State, bool) {
	state := State{
		Holder: annotations[annotationHolder],
		Whole:  hashing.Key(annotations[annotationWhole]),
		id:     annotations[annotationID],
		beat:   annotations[annotationBeat],
	}
	state.Since, _ = time.Parse(time.RFC3339, annotations[annotationSince])
	state.timeout, _ = time.ParseDuration(annotations[annotationTimeout])
	state.Free = state.id == "" || state.beat == released
	return state, state.id != ""
}

func (l *Lease) read(ctx context.Context) (State, error) {
	state, err := l.readExisting(ctx)
	if errors.Is(err, cache.ErrNotFound) {
		return State{Free: true}, nil
	}
	return state, err
}

// readExisting fetches each manifest only once, since Docker Hub counts a GET as a pull, and not a HEAD.
func (l *Lease) readExisting(ctx context.Context) (State, error) {
	digest, err := l.registry.Head(ctx, l.ref)
	if err != nil {
		return State{}, err
	}
	if state, known := l.seen[digest]; known {
		return state, nil
	}
	raw, err := l.registry.Manifest(ctx, l.ref)
	if err != nil {
		return State{}, err
	}
	doc, err := cache.ParseDocument(raw)
	if err != nil {
		return State{}, err
	}
	state, _ := Parse(doc.Annotations)
	l.seen[cache.Hash(raw)] = state
	return state, nil
}

func (l *Lease) manifest(beat string) *cache.Image {
	annotations := map[string]string{
		annotationID:      l.id,
		annotationHolder:  holderName(),
		annotationBeat:    beat,
		annotationSince:   l.since.UTC().Format(time.RFC3339),
		annotationTimeout: l.timeout.String(),
	}
	if l.whole != "" {
		annotations[annotationWhole] = string(l.whole)
	}
	return cache.SideObject(annotations)
}

func holderName() string {
	host, _ := os.Hostname()
	name := fmt.Sprintf("%s (pid %d)", host, os.Getpid())
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		return name + ", job " + os.Getenv("GITHUB_JOB") + " of run " + run
	}
	if job := os.Getenv("CI_JOB_ID"); job != "" {
		return name + ", job " + job
	}
	return name
}
