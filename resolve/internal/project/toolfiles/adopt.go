// Package toolfiles reads the files in which a project has described its images to other tools: bake, compose and dev
// containers. buildx and compose evaluate their own files, so that those mean here what they mean there.
package toolfiles

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Files are paths on disk, as absolute ones.
type Files struct {
	Bake, Compose, DevContainer []string
	WorkDir                     string // what the paths in a bake file start from

	// composeFinds means that nobody has named the compose files, so that compose is left to find them in WorkDir.
	composeFinds bool
}

// All lists them.
func (f Files) All() []string {
	return slices.Concat(f.Compose, f.Bake, f.DevContainer)
}

// Image is one of theirs. Its paths are absolute.
type Image struct {
	Name string
	File string // that describes it
	config.Image
	// Refused says what it asks for that imgkey cannot honour.
	Refused error
	// Credentials is asked only by a build, since bake insists that they exist. It may be nil.
	Credentials func(context.Context) (Credentials, error)
	// Reads returns the files on disk and the shell's variables that its description may have come from.
	Reads func() (files, variables []string)
}

// Credentials are spelled as the flags of `docker build` take them.
type Credentials struct {
	Secrets, SSH []string
	Env          []string // as NAME=VALUE, for the secrets that name a variable which the shell lacks
}

// Reader reads one checkout or commit.
type Reader struct {
	// Read returns a file by its path on disk, or an error if there is none.
	Read func(path string) ([]byte, error)
	// Commit is true if the files are not really on disk.
	Commit bool
	Env    Env
	Memo   *Memo
}

func (r Reader) has(path string) bool {
	_, err := r.Read(path)
	return err == nil
}

// Images returns all that the files build.
func (r Reader) Images(ctx context.Context, files Files) ([]Image, error) {
	for _, file := range files.All() {
		if !r.has(file) {
			return nil, fault.Invalid("there is no file %s to read images from", file)
		}
	}
	images, err := r.builtByTools(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, file := range files.DevContainer {
		found, err := r.devContainer(ctx, file)
		if err != nil {
			return nil, err
		}
		images = mergeServices(images, found)
	}
	return images, checkNames(images)
}

// builtByTools returns the images of the compose files and of the bake files.
func (r Reader) builtByTools(ctx context.Context, files Files) ([]Image, error) {
	// bake would take a compose file too, but reads it otherwise than compose does.
	named := slices.DeleteFunc(slices.Clone(files.Bake), func(file string) bool { return !isCompose(file) })
	files.Compose = slices.Concat(files.Compose, named)
	files.Bake = slices.DeleteFunc(slices.Clone(files.Bake), isCompose)

	var services *composeProject
	if len(files.Compose) > 0 {
		var err error
		if services, err = r.readCompose(ctx, files); err != nil {
			return nil, err
		}
	}
	if len(files.Bake) == 0 {
		return services.images(), nil
	}

	b := bake{tool: tool{Reader: r, dir: files.WorkDir, files: files.Bake}}
	if services != nil && services.dir == b.dir {
		b.services = services // A target may inherit from a service, or add to one.
		return b.images(ctx)
	}
	images, err := b.images(ctx)
	return append(services.images(), images...), err
}

// mergeServices adds a dev container's images, some of which may have been named as compose's too.
func mergeServices(images, more []Image) []Image {
	for _, image := range more {
		i := slices.IndexFunc(images, func(other Image) bool { return other.Name == image.Name && other.File == image.File })
		if i < 0 {
			images = append(images, image)
		} else {
			images[i].Refused = cmp.Or(images[i].Refused, image.Refused)
		}
	}
	return images
}

func checkNames(images []Image) error {
	fileOf := map[string]string{}
	for _, image := range images {
		if other, taken := fileOf[image.Name]; taken {
			return fault.Invalid("%s and %s both describe an image %s: rename one", other, image.File, image.Name)
		}
		fileOf[image.Name] = image.File
	}
	return nil
}

// nameOf makes a target's or a service's name fit for a repository.
func nameOf(theirs string) string {
	unfit := regexp.MustCompile(`[._-]{2,}|[^a-z0-9._-]+`)
	return strings.Trim(unfit.ReplaceAllString(strings.ToLower(theirs), "-"), "._-")
}

// text keeps a value from being taken for a template.
func text(value string) config.Text {
	return config.Literal(value)
}

func texts(values ...string) []config.Text {
	var all []config.Text
	for _, value := range values {
		all = append(all, text(value))
	}
	return all
}

func textMap(pairs map[string]string) map[string]config.Text {
	all := map[string]config.Text{}
	for name, value := range pairs {
		all[name] = text(value)
	}
	return all
}

// from returns a path that starts at dir as an absolute one.
func from(dir, path string) string {
	path = strings.TrimPrefix(path, "cwd://")
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
