package resolve

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/resolve/internal/site"
	"github.com/imgkey/imgkey/resolve/internal/source"
)

// checkOut returns the folder with a source's pinned files, fetching them if no cell or process has yet.
// Prune leaves the folder alone until made is cleaned up.
func (x *run) checkOut(ctx context.Context, name string, m *made) (string, error) {
	commit := x.project.Lock.Sources[name].Commit
	dir := x.site.Path(site.Sources, commit)
	unshare, err := scratch.Share(ctx, x.site.SourceLock(commit))
	if err != nil {
		return "", err
	}
	m.cleanUps = append(m.cleanUps, unshare)
	unlock, err := scratch.Lock(ctx, x.site.SourceLock(commit)+"-fetch", func() {})
	if err != nil {
		return "", err
	}
	defer unlock()

	files, seal := filepath.Join(dir, commit), filepath.Join(dir, "seal")
	if sealed, err := os.ReadFile(seal); err == nil {
		if now, err := source.Seal(files); err == nil && now == string(sealed) {
			return files, os.Chtimes(dir, time.Now(), time.Now()) // Its time of last use.
		}
		x.log.Warnf("the checkout of %s has been changed, and is set aside", name)
	}
	x.log.Infof("fetching %s at %.12s", name, commit)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil { // While git works, its config holds the URL's credentials.
		return "", err
	}
	if err := source.Checkout(ctx, x.project.SourceURL(name), commit, files); err != nil {
		os.RemoveAll(dir)
		return "", err
	}
	sealed, err := source.Seal(files)
	if err != nil {
		return "", err
	}
	return files, os.WriteFile(seal, []byte(sealed), 0o600)
}
