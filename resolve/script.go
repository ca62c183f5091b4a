package resolve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/site"
)

// runScript builds with the project's own script, in the real checkout and one at a time.
func (x *run) runScript(ctx context.Context, image *project.Image, m *made, log io.Writer) error {
	if x.project.Revision != "" {
		return fault.Invalid("a script builds from the checkout, not from --at: check %.12s out, or pass --no-build", x.project.Revision)
	}
	folder := x.project.Folder(image)
	unlock, err := scratch.Lock(ctx, x.site.Path(site.Locks, "script-"+hashing.Key(hashing.Text(folder)).Short()), func() {
		x.log.Infof("%s: waiting for another script that is running in %s", image.ID(), folder)
	})
	if err != nil {
		return err
	}
	defer unlock()
	request, err := x.newRequest(ctx, m, log)
	if err != nil {
		return err
	}
	script, err := x.newScript(ctx, image, filepath.Base(request.Dir))
	if err != nil {
		return err
	}
	known := image.Script.Findings.Accepts(image.ID(), image.Name, cmp.Or(image.Variant, image.Name))
	if !known {
		script.Retries.Attempts = 1
	}
	before := x.publishedDigest(ctx, image)
	result, err := script.Build(ctx, request)
	m.engineImage = result.InEngine
	switch {
	case errors.Is(err, build.ErrNoImage):
		if x.publishedDigest(ctx, image) == before {
			return fmt.Errorf("%w as %s: it must pass its arguments on to `docker build`, and build for this name", err, image.Ref)
		}
		x.log.Infof("%s: the script has pushed the image by itself", image.ID())
		m.pushedByScript = true
		if m.packed, err = x.site.Registry.Get(ctx, image.Ref); err != nil {
			return err
		}
	case err != nil && !known && ctx.Err() == nil:
		return fault.Invalid("the script does not know the image %q: it knows %s", image.ID(), strings.Join(image.Script.Findings.Names, ", "))
	case err != nil:
		return err
	}
	changes, err := x.project.Changes(ctx, image)
	if len(changes) > 0 {
		return fmt.Errorf("its inputs changed while the script ran (%s), so the image is not its key's: run again once they are at rest", strings.Join(changes, ", "))
	}
	return err
}

func (x *run) publishedDigest(ctx context.Context, image *project.Image) string {
	if x.online() {
		if digest, err := x.site.Registry.Head(ctx, image.Ref); err == nil {
			return digest.String()
		}
	}
	return ""
}

func (x *run) newScript(ctx context.Context, image *project.Image, id string) (build.Script, error) {
	folder := x.project.Folder(image)
	before, err := dockerctx.Walk(dockerctx.WorkTree(folder), ".")
	if err != nil {
		return build.Script{}, err
	}
	restore, err := keepContents(folder, image.Script.Overwrites)
	script := build.Script{
		Path: image.Script.Path, Dir: folder, Name: image.ID(), Ref: image.Ref.String(),
		Retries: build.Retries{
			Timeout: cmp.Or(x.BuildTimeout, DefaultBuildTimeout), Attempts: cmp.Or(x.BuildAttempts, DefaultBuildAttempts),
			Delay: cmp.Or(x.RetryDelay, DefaultRetryDelay),
		},
		Tidy: func() error {
			return errors.Join(x.tidy(context.WithoutCancel(ctx), image, before, x.site.Path(site.Dropped, id)), restore())
		},
	}
	if docker, err := x.site.Engine(ctx); err == nil {
		script.Engine = docker
	}
	return script, err
}

// keepContents returns the way to put back files of the key that a script may write over.
func keepContents(folder string, names []string) (restore func() error, err error) {
	contents := map[string][]byte{}
	for _, name := range names {
		name = filepath.Join(folder, name)
		if content, err := os.ReadFile(name); err == nil {
			contents[name] = content
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	return func() (err error) {
		for name, content := range contents {
			if now, _ := os.ReadFile(name); now == nil || !bytes.Equal(now, content) {
				err = errors.Join(err, os.WriteFile(name, content, 0o644))
			}
		}
		return err
	}, nil
}

// tidy takes out of a script's folder what has appeared in it, which would change the next key. What the script
// visibly put there is deleted. The rest might be the user's own, and is moved aside.
func (x *run) tidy(ctx context.Context, image *project.Image, before []dockerctx.File, aside string) error {
	folder, old := x.project.Folder(image), map[string]bool{}
	for _, file := range before {
		old[file.Path] = true
	}
	after, err := dockerctx.Walk(dockerctx.WorkTree(folder), ".")
	for _, file := range slices.Backward(after) {
		switch path, to := filepath.Join(folder, file.Path), filepath.Join(aside, file.Path); {
		case old[file.Path] || err != nil:
		case file.Kind == dockerctx.Folder || image.Script.Drops(file.Path):
			err = os.Remove(path)
		default:
			x.log.Infof("%s appeared while the script ran, and is moved to %s", file.Path, to)
			// Unlike a rename, mv crosses file systems.
			err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), exec.CommandContext(ctx, "mv", "-f", "--", path, to).Run())
		}
	}
	return err
}

// adoptPushed records the key on an image that a script pushed by itself. Where tags are immutable it stays bare.
func (x *run) adoptPushed(ctx context.Context, image *project.Image, bare, annotated *cache.Image) *cache.Image {
	if err := x.site.Registry.Tag(ctx, image.Ref, annotated); err != nil {
		x.log.Warnf("%s records no key, so `imgkey pull` will refuse it: %v", image.Ref, err)
		return bare
	}
	return annotated
}
