package maker

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// scriptCopy is a copy of the checkout that holds only a script's inputs, so that no other file can reach its image.
// Each has its absolute path below root, so that relative paths mean what they do in the checkout.
type scriptCopy struct {
	*target.Script
	root    string
	staged  map[string]bool // by their paths in the checkout, with the folders above them
	missing tripwires
}

func copyForScript(ctx context.Context, script *target.Script, root string) (*scriptCopy, error) {
	c := &scriptCopy{Script: script, root: root, staged: map[string]bool{}}
	selection := script.Files
	selection.Files = dockerctx.WithFolders(append(slices.Clone(selection.Files), dockerctx.File{
		Path:  script.Folder,
		Entry: dockerctx.Entry{Kind: dockerctx.Folder},
	}))
	for _, file := range selection.Files {
		c.staged[c.original(file.Path)] = true
	}
	c.staged[c.Top] = true

	top := c.copyOf(".")
	if err := os.MkdirAll(filepath.Dir(top), 0o755); err != nil {
		return nil, err
	}
	if err := selection.Stage(top); err != nil {
		return nil, err
	}
	if err := dockerctx.Redate(top, selection.Files); err != nil {
		return nil, err
	}
	leftOut, err := script.Repository(ctx, root, c.belongs)
	if err != nil {
		return nil, err
	}
	c.missing, err = c.layTripwires(leftOut)
	return c, err
}

// original returns where a path of the script's tree is in the checkout.
func (c *scriptCopy) original(name string) string { return filepath.Join(c.Top, name) }

func (c *scriptCopy) copyOf(name string) string { return filepath.Join(c.root, c.Top, name) }

// belongs reports whether a file of the checkout is in the copy. All of the script's folder counts, so that git's hash
// of that stays the same.
func (c *scriptCopy) belongs(onDisk string) bool {
	return c.staged[onDisk] || strings.HasPrefix(onDisk, c.original(c.Folder)+"/")
}

// gitLocators would lead git back to the checkout, as in a hook.
var gitLocators = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

// environ returns the variables with each path that leads into the project, such as GITHUB_WORKSPACE, leading into the
// copy. A path to what git does not track stays, since that is where people keep tools and credentials.
func (c *scriptCopy) environ(variables []string) []string {
	var moved []string
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if slices.Contains(gitLocators, name) || name == "PWD" || name == "OLDPWD" {
			continue
		}
		paths := strings.Split(value, ":")
		for i, path := range paths {
			if resolved, ok := c.inProject(path); ok {
				paths[i] = filepath.Join(c.root, resolved)
			}
		}
		moved = append(moved, name+"="+strings.Join(paths, ":"))
	}
	return append(moved, "PWD="+c.copyOf(c.Folder))
}

func (c *scriptCopy) inProject(path string) (resolved string, ok bool) {
	if !filepath.IsAbs(path) {
		return "", false
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", false
	}
	if c.missing.covers(resolved) {
		return resolved, true
	}
	// The folders above the project are in the copy too. Of those, only a repository's root counts.
	_, notTop := os.Lstat(filepath.Join(c.root, resolved, ".git"))
	below := strings.HasPrefix(resolved+"/", c.original(c.Root)+"/")
	return resolved, c.staged[resolved] && (below || notTop == nil) && resolved != os.Getenv("HOME")
}
