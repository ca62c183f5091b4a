package lazy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

// ProfileLife is how long prune keeps a record. One that is in use is written again well before that.
const ProfileLife = 30 * 24 * time.Hour

// findLimit is about what a record saves a short job.
const findLimit = 3 * time.Second

// Profiles keeps what a job reads, on this machine and in the registry. They are only hints, so nothing here fails.
type Profiles struct {
	Registry *registry.Client
	Repos    []string // to look in; the first is the one to write to
	Folder   Folder
	Series   string // the variant and the platform
	Command  []string
	Owner    func() cache.Meta
	Log      *ui.Log
}

// Profile is what an earlier job read.
type Profile struct {
	Reads
	current bool // it is this command's own, and far from its end
}

// tags returns that of this command's record, and that of the latest of any command. Numbers do not tell commands apart,
// since they are mostly those of a shard or a commit.
func (r Profiles) tags() []string {
	tag := func(words ...string) string {
		return cache.Tag{Kind: cache.ReadsTag, ID: hashing.Key(hashing.Text(fmt.Sprintf("%q", words))).Hex()}.String()
	}
	command := regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`).ReplaceAllString(strings.Join(r.Command, " "), "0")
	return []string{tag(r.Series, path.Base(r.Repos[0]), command), tag(r.Series)}
}

// Find returns the best record that there is, which may be empty.
func (r Profiles) Find(ctx context.Context) Profile {
	tags := r.tags()
	path := r.Folder.share(tags[0])
	if info, err := os.Stat(path); err == nil {
		packed, _ := os.ReadFile(path)
		return Profile{UnpackReads(packed), time.Since(info.ModTime()) < ProfileLife/4}
	}
	ctx, cancel := context.WithTimeout(ctx, findLimit)
	defer cancel()
	for i, tag := range tags {
		for _, repo := range r.Repos {
			stored, err := r.Registry.Get(ctx, cache.Ref{Repo: repo, Tag: tag})
			if err != nil || len(stored.Layers) != 1 {
				continue
			}
			if packed, err := stored.Layers[0].Bytes(ctx); err == nil {
				return Profile{UnpackReads(packed), i == 0 && time.Since(stored.Meta().Published) < ProfileLife/4}
			}
		}
	}
	return Profile{}
}

// Learn keeps what a job has read, unless the record that it began with is as good.
func (r Profiles) Learn(ctx context.Context, image *Image, began Profile, share bool) {
	reads, news := image.Reads(began.Reads)
	if len(reads) == 0 || began.current && !news {
		return
	}
	packed := reads.Pack()
	err := safefile.Write(r.Folder.path(r.tags()[0]), packed)
	if share {
		err = errors.Join(err, r.share(ctx, packed))
	}
	if !share || err != nil { // It must look old enough for a later job to share it.
		_ = os.Chtimes(r.Folder.path(r.tags()[0]), time.Time{}, time.Now().Add(-ProfileLife/4))
	}
	if err != nil {
		r.Log.Debugf("what the job read is not kept for the next: %v", err) // Most who run may not push.
	}
}

func (r Profiles) share(ctx context.Context, packed []byte) error {
	repo := published.Repo{Client: r.Registry, Name: r.Repos[0], Log: r.Log}
	return repo.PutProfile(ctx, r.tags(), r.Owner(), cache.BytesBlob(types.OCILayerZStd, packed))
}
