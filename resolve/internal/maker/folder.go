package maker

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
)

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
func (j *job) tidy(ctx context.Context, before []dockerctx.File, aside string) error {
	folder, old := j.Recipe.Folder, map[string]bool{}
	for _, file := range before {
		old[file.Path] = true
	}
	after, err := dockerctx.Walk(dockerctx.WorkTree(folder), ".")
	for _, file := range slices.Backward(after) {
		switch path, to := filepath.Join(folder, file.Path), filepath.Join(aside, file.Path); {
		case old[file.Path] || err != nil:
		case file.Kind == dockerctx.Folder || j.Recipe.Script.Drops(file.Path):
			err = os.Remove(path)
		default:
			j.Log.Infof("%s appeared while the script ran, and is moved to %s", file.Path, to)
			// Unlike a rename, mv crosses file systems.
			err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), exec.CommandContext(ctx, "mv", "-f", "--", path, to).Run())
		}
	}
	return err
}
