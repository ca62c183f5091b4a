package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// Request says what Resolve may do. The zero value resolves every image, and builds and publishes what is missing.
type Request struct {
	Images  []string
	NoBuild bool
	NoPush  bool
	// NoBuilderPush has a builder outside the engine export its layers to this machine, and not push them itself.
	NoBuilderPush bool
	// Force builds again with no layer cache and fresh bases, the children too, and replaces what is published.
	Force bool
	// KeepPublished makes Force leave a published image in place.
	KeepPublished bool
	// TreeTag also sets the tag of the tree-hash step.
	TreeTag bool
	// Pin gives references of the form REF@DIGEST, once the image's recorded key is checked.
	Pin  bool
	Jobs int // builds at once

	Wait         time.Duration // for a builder that has not begun, when this one may not push
	LeaseTimeout time.Duration

	BuildTimeout  time.Duration // these three bound a build script
	BuildAttempts int
	RetryDelay    time.Duration
}

// The defaults for a build script are those of the tree-hash step.
const (
	DefaultBuildTimeout  = 90 * time.Minute
	DefaultBuildAttempts = 3
	DefaultRetryDelay    = 90 * time.Second
)

// Resolve looks each image up, and builds and publishes it on a miss. One that fails does not stop the others:
// the results are those that have an answer, in the order asked, and the error tells of the rest.
func (r *Resolver) Resolve(ctx context.Context, request Request) ([]Result, error) {
	x, err := r.newRun(ctx, request)
	if err != nil {
		return nil, err
	}
	return x.all(ctx)
}

// resolve is the flow for one image.
func (x *run) resolve(ctx context.Context, image *project.Image) (Result, error) {
	if result, found, err := x.lookUp(ctx, image); found || err != nil {
		return result, err
	}
	copyExists := x.findCopy(ctx, image, x.site.Store.Get) != nil
	if !copyExists {
		x.explainMiss(ctx, image)
	}
	if x.mayPush() && (copyExists || !x.NoBuild) {
		if err := x.checkPush(ctx, image); err != nil {
			return Result{}, err
		}
	}
	if !copyExists && !x.NoBuild {
		if err := x.resolveParents(ctx, image); err != nil {
			return Result{}, err
		}
	}

	publishes := x.mayPush() && !x.NoBuild
	if !publishes && !copyExists {
		// Before the key's lock, which the builder that is waited for may need.
		if result, found, err := x.await(ctx, image, x.leaseOn(image), false); found || err != nil {
			return result, err
		}
	}

	release, err := x.takeTurn(ctx, image)
	if err != nil {
		return Result{}, err
	}
	defer release()
	if result, found, err := x.lookUp(ctx, image); found || err != nil {
		return result, err // Another process of this machine got there first.
	}
	if made := x.findCopy(ctx, image, x.site.Store.Check); made != nil {
		return x.deliver(ctx, image, made)
	} else if copyExists {
		release()
		return x.resolve(ctx, image) // The copy is damaged, or was pruned meanwhile.
	}

	if publishes {
		held := x.leaseOn(image)
		defer held.Release(ctx)
		if result, found, err := x.await(ctx, image, held, true); found || err != nil {
			return result, err
		}
	}
	if x.NoBuild {
		return resultOf(image, Miss, ""), fault.Miss("%s does not exist, and building is not allowed", image.Ref)
	}
	made, err := x.build(ctx, image)
	if err != nil {
		return Result{}, err
	}
	return x.deliver(ctx, image, made)
}

func (x *run) leaseOn(image *project.Image) *lease.Lease {
	return lease.New(lease.Options{
		Registry: x.site.Registry, Repo: image.Ref.Repo, Key: image.Key, Log: x.log,
		Timeout: cmp.Or(x.LeaseTimeout, lease.DefaultTimeout),
	})
}

// await waits while another machine builds the image. Wait counts for the whole run, not for each image.
func (x *run) await(ctx context.Context, image *project.Image, held *lease.Lease, take bool) (result Result, found bool, err error) {
	if !x.online() || x.forced[image] {
		return Result{}, false, nil
	}
	_, err = held.Await(ctx, lease.Turn{
		Take: take, Patience: x.Wait - time.Since(x.started),
		Published: func(ctx context.Context) (bool, error) {
			result, found, err = x.lookUp(ctx, image)
			return found, err
		},
	})
	return result, found, err
}

// deliver puts an image that was built, or found under another name, where its reference says.
func (x *run) deliver(ctx context.Context, image *project.Image, made *made) (Result, error) {
	defer made.cleanUp()
	if !x.mayPush() {
		digest, err := x.keep(ctx, image, made)
		return resultOf(image, made.status, digest), err
	}
	if made.engineImage != "" {
		if _, err := x.keep(ctx, image, made); err != nil {
			return Result{}, err
		}
	}
	digest, err := x.publish(ctx, image, made)
	if err == nil {
		return resultOf(image, made.status, digest.String()), nil
	}
	if len(made.pushedByBuilder) == 1 && len(image.Builds) == 1 {
		x.keepPushed(ctx, image, made)
	} else if made.status == Built && made.engineImage == "" {
		if _, keepErr := x.store(context.WithoutCancel(ctx), image, made); keepErr != nil {
			return Result{}, errors.Join(err, keepErr)
		}
	}
	if inRegistry := made.packed != nil && made.packed.Manifests()[0].Config.Repo != ""; x.forced[image] || inRegistry {
		return Result{}, err
	}
	return Result{}, fmt.Errorf("%w\nthe image is kept: the next run on this machine publishes it without building", err)
}
