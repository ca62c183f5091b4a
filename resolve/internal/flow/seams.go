// Package flow takes a target to its image: the six steps, the graph of parents and parts, and how many builds run at
// once. It knows no particular place, maker or gate.
package flow

import (
	"context"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// A Source has images to give.
type Source interface {
	// Get returns the image under the target's reference, or else one of its key under another name. The artifact
	// has the key that it records, whatever was asked for. Only "not there" is cache.ErrNotFound.
	Get(context.Context, target.Target) (artifact.Artifact, error)
}

// A Lookup is a source in which an image counts as a hit.
type Lookup interface {
	Source
	// Stat finds the image under the target's reference. Only "not there" is cache.ErrNotFound.
	Stat(context.Context, target.Target) (Found, error)
}

// A Place keeps images: a registry, an engine, the local store.
type Place interface {
	Lookup
	// Put refuses an artifact of another key. It returns what the reference then names.
	Put(context.Context, target.Target, artifact.Artifact, Mode) (Found, error)
}

// Guarded is a place that can tell, before a build, whether it would take the result.
type Guarded interface {
	CheckPut(context.Context, target.Target) error
	// TakesCopy is false of a copy that lacks something which the place wants, and only a build gives.
	TakesCopy(context.Context, target.Target, artifact.Artifact) bool
}

// Settler is a place in which an image has more to it than its reference, such as other tags.
type Settler interface {
	// Settle brings that up to date after a hit. It returns what the reference then names.
	Settle(context.Context, target.Target, Found) (Found, error)
}

// Found is an image in a place.
type Found struct {
	Ref    cache.Ref
	Digest string // of its manifest; the engine's ID for an image that never had one
	// Unchecked means that its record had to be read, for want of the tag that vouches for it.
	Unchecked bool
	// Last is the digest of the main line's latest image, if the look-up has asked for that too.
	Last     string
	New      bool   // Put has just written it
	Replaced string // the digest that Put has taken the reference from
}

// Mode says what Put does about an image that others share under the reference.
type Mode int

// The modes.
const (
	KeepFirst Mode = iota
	Replace
)

// A Maker builds a target of one platform: BuildKit, a script, the assembler.
type Maker interface {
	Make(context.Context, Order) (artifact.Artifact, error)
}

// Order is one build.
type Order struct {
	target.Target
	On []artifact.Artifact // one for each of its parents
	// Fresh runs every step again, on the newest bases. Builds with the same Since may share their steps.
	Fresh bool
	Since time.Time
	// Oldest is the earliest time at which a step that it reuses may have run.
	Oldest time.Time
	// Cold is Fresh with empty cache mounts too, and leaves nothing for later builds.
	Cold bool
}

// A Checker may refuse an image before any place has it.
type Checker interface {
	// CanCheck tells before a build whether its result could be checked.
	CanCheck(context.Context, target.Target) error
	Check(context.Context, target.Target, artifact.Artifact) error
}

// A Gate lets one process of the fleet work on a key.
type Gate interface {
	// Enter returns when it is the caller's turn, or when that is no longer needed.
	Enter(context.Context, target.Target, Turn) (leave func(), err error)
}

// Turn is what a caller comes to the gate with.
type Turn struct {
	Purpose Purpose
	// Done reports whether someone else has brought the image. It is nil if nobody else's work will do.
	Done func(context.Context) (bool, error)
	// Waiting, if not nil, is called whenever the caller has to wait for someone else.
	Waiting func()
}

// Purpose is what a caller will do behind the gate.
type Purpose int

// The purposes.
const (
	// Watch is that of a caller that cannot make the image, and only waits for others.
	Watch Purpose = iota
	// Add is that of one that has the image at hand, and replaces nothing. It waits for no other machine.
	Add
	// Work is that of one that builds the image, or moves its tags.
	Work
	// Improve is Work that can be left for later. The gate refuses it while another job is at work.
	Improve
)
