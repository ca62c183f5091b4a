package maker

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/gitsource"
)

// checkOut returns the folder with a source's pinned files, fetching them if no cell or process has yet.
// Prune leaves the folder alone until the artifact is closed.
func (j *job) checkOut(ctx context.Context, pinned target.GitSource) (string, error) {
	lock := j.Dir.SourceLock(pinned.Commit)
	unshare, err := scratch.Share(ctx, lock)
	if err != nil {
		return "", err
	}
	j.cleanup.Add(unshare)
	unlock, err := scratch.Lock(ctx, lock+"-fetch", func() {})
	if err != nil {
		return "", err
	}
	defer unlock()

	dir := j.Dir.Path(cachedir.Sources, pinned.Commit)
	files := filepath.Join(dir, pinned.Commit)
	sealFile := filepath.Join(dir, "seal")
	sealed, _ := os.ReadFile(sealFile) // With none, it is fetched.
	if now, err := gitsource.Seal(files); err != nil || now != string(sealed) {
		if gitsource.IsSeal(sealed) {
			j.Log.Warnf("the checkout of %s has been changed, and is set aside", pinned.Name)
		}
		j.Log.Infof("fetching %s at %.12s", pinned.Name, pinned.Commit)
		if err := fetch(ctx, pinned, dir, files); err != nil {
			os.RemoveAll(dir)
			return "", err
		}
	}
	seal, err := gitsource.Freshen(files)
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(sealFile, []byte(seal), 0o600); err != nil {
		return "", err
	}
	return files, os.Chtimes(dir, time.Now(), time.Now()) // Its time of last use.
}

func fetch(ctx context.Context, pinned target.GitSource, dir, files string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil { // While git works, its config holds the URL's credentials.
		return err
	}
	return gitsource.Checkout(ctx, pinned.URL, pinned.Commit, files)
}
