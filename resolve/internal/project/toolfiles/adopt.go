// Package toolfiles reads the files in which a project has described its images to other tools: bake, compose and dev
// containers. buildx evaluates them, so that they mean here what they mean there.
package toolfiles

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// Files are paths on disk, as absolute ones.
type Files struct {
	Bake, Compose, DevContainer []string
	WorkDir                     string // what the paths in a bake file start from
}

// All lists them.
func (f Files) All() []string { return slices.Concat(f.Compose, f.Bake, f.DevContainer) }

// Image is one of theirs. Its paths are absolute.
type Image struct {
	Name string
	File string // that describes it
	config.Image
	// Refused says what it asks for that imgkey cannot honour.
	Refused error
	// Credentials returns its secrets and SSH agents. bake insists that they exist, so only a build asks.
	Credentials func(context.Context) (secrets, ssh []string, err error)
	// Reads returns the files on disk and the shell's variables that its description may have come from.
	Reads func() (files, variables []string)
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

// Memo spares evaluating the same files again for another commit. It is safe for concurrent use.
type Memo struct{ printed sync.Map }

func (r Reader) has(path string) bool {
	_, err := r.Read(path)
	return err == nil
}

// Images returns all that the files build.
func (r Reader) Images(ctx context.Context, files Files) (images []Image, err error) {
	for _, file := range files.All() {
		if _, err := r.Read(file); err != nil {
			return nil, fault.Invalid("there is no file %s to read images from", file)
		}
	}
	var groups []evaluation
	if len(files.Compose) > 0 {
		groups = append(groups, evaluation{r, filepath.Dir(files.Compose[0]), files.Compose})
	}
	if len(files.Bake) > 0 && groups != nil && groups[0].dir == files.WorkDir {
		groups[0].files = slices.Concat(files.Compose, files.Bake) // A target may inherit from a service.
	} else if len(files.Bake) > 0 {
		groups = append(groups, evaluation{r, files.WorkDir, files.Bake})
	}
	for _, group := range groups {
		found, err := group.images(ctx)
		if err != nil {
			return nil, err
		}
		images = append(images, found...)
	}
	for _, file := range files.DevContainer {
		found, err := r.devContainer(ctx, file)
		if err != nil {
			return nil, err
		}
		for _, image := range found { // Its services may have been named as compose's too.
			if i := slices.IndexFunc(images, func(other Image) bool { return other.Name == image.Name && other.File == image.File }); i < 0 {
				images = append(images, image)
			} else {
				images[i].Refused = cmp.Or(images[i].Refused, image.Refused)
			}
		}
	}
	seen := map[string]string{}
	for _, image := range images {
		if other, taken := seen[image.Name]; taken {
			return nil, fault.Invalid("%s and %s both describe an image %s: rename one", other, image.File, image.Name)
		}
		seen[image.Name] = image.File
	}
	return images, nil
}

// nameOf makes a target's or a service's name fit for a repository.
func nameOf(theirs string) string {
	return strings.Trim(regexp.MustCompile(`[._-]{2,}|[^a-z0-9._-]+`).ReplaceAllString(strings.ToLower(theirs), "-"), "._-")
}

var text = config.Literal

func texts(values ...string) (all []config.Text) {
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

func from(dir, path string) string {
	if path = strings.TrimPrefix(path, "cwd://"); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
