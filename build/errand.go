package build

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

// An Errand runs a shell script inside the builder, with a cache mount at /imgkey/mount. A build is the only way to
// reach one, on any kind of builder.
type Errand struct {
	Mount  dockerctx.CacheMount
	Script string
	// Input holds files that the script finds in /imgkey/in. What it writes to /out comes back.
	Input map[string][]byte
	// Image, if not empty, is the reference of an image that it finds at /imgkey/image.
	Image string
}

// Run runs an errand like a build of r, with the same bases and mounts, in an empty folder. It returns the folder with
// the errand's output.
func (b *BuildKit) Run(ctx context.Context, e Errand, like Request, dir string) (string, error) {
	r := Request{
		Dir:      dir,
		Platform: like.Platform,
		Analysis: &dockerctx.Analysis{Dockerfile: e.dockerfile()},
		Context:  filepath.Join(dir, filepath.Base(dir)),
		Contexts: like.Contexts,
		Settings: Settings{Network: "none"},
		Reuse:    Reuse{MountNamespace: like.Reuse.MountNamespace},
		filesTo:  filepath.Join(dir, exportDir),
	}
	if err := e.stage(r.Context); err != nil {
		return "", err
	}
	if err := r.writeDockerfile(); err != nil {
		return "", err
	}
	var log progress
	if err := b.run(ctx, r, &log); err != nil {
		return "", fmt.Errorf("%w: %s", err, log.cause())
	}
	return r.filesTo, nil
}

func (e Errand) stage(context string) error {
	if err := os.Mkdir(context, 0o755); err != nil {
		return err
	}
	for name, content := range e.Input {
		if err := os.WriteFile(filepath.Join(context, name), content, 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(context, "script"), []byte("mkdir /out\n"+e.Script), 0o644)
}

func (e Errand) dockerfile() []byte {
	from := e.Mount.Base
	platform := e.Mount.Platform
	if strings.Contains(platform, "BUILDPLATFORM") || platform != "" && !strings.Contains(platform, "$") {
		from = "--platform=" + platform + " " + from
	}
	mounts := "--mount=type=bind,target=/imgkey/in"
	mounts += " --mount=type=cache,target=/imgkey/mount,id=" + e.Mount.ID + e.Mount.Options
	if e.Image != "" {
		mounts += " --mount=type=bind,target=/imgkey/image,from=" + e.Image
	}
	// The random word makes the step run each time. --no-cache would empty the mount.
	return fmt.Appendf(nil, `FROM %s AS imgkey-errand
USER 0:0
RUN %s ["/bin/sh", "-e", "/imgkey/in/script", %q]
FROM scratch
COPY --from=imgkey-errand /out/ /
`, from, mounts, rand.Text())
}
