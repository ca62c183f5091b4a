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
)

// RecordLife is how long prune keeps a record. One that is in use is written again well before that.
const RecordLife = 30 * 24 * time.Hour

// findLimit is about what a record saves a short job.
const findLimit = 3 * time.Second

// Records keeps what a job reads, on this machine and in the registry. They are only hints, so nothing here fails.
type Records struct {
	Registry *registry.Client
	Repos    []string // to look in; the first is the one to write to
	Folder   Folder
	Series   string // the variant and the platform
	Command  []string
	Owner    func() cache.Meta
	Log      *ui.Log
}

// Record is what an earlier job read.
type Record struct {
	Reads
	current bool // it is this command's own, and far from its end
}

// tags returns that of this command's record, and that of the latest of any command. Numbers do not tell commands apart,
// since they are mostly those of a shard or a commit.
func (r Records) tags() []string {
	tag := func(words ...string) string {
		return cache.Tag{Kind: cache.ReadsTag, ID: hashing.Key(hashing.Text(fmt.Sprintf("%q", words))).Hex()}.String()
	}
	command := regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`).ReplaceAllString(strings.Join(r.Command, " "), "0")
	return []string{tag(r.Series, path.Base(r.Repos[0]), command), tag(r.Series)}
}

// Find returns the best record that there is, which may be empty.
func (r Records) Find(ctx context.Context) Record {
	tags := r.tags()
	path := r.Folder.share(tags[0])
	if info, err := os.Stat(path); err == nil {
		packed, _ := os.ReadFile(path)
		return Record{UnpackReads(packed), time.Since(info.ModTime()) < RecordLife/4}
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
				return Record{UnpackReads(packed), i == 0 && time.Since(stored.Meta().Published) < RecordLife/4}
			}
		}
	}
	return Record{}
}

// Learn keeps what a job has read, unless the record that it began with is as good.
func (r Records) Learn(ctx context.Context, image *Image, began Record, share bool) {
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
		_ = os.Chtimes(r.Folder.path(r.tags()[0]), time.Time{}, time.Now().Add(-RecordLife/4))
	}
	if err != nil {
		r.Log.Debugf("what the job read is not kept for the next: %v", err) // Most who run may not push.
	}
}

func (r Records) share(ctx context.Context, packed []byte) error {
	record := cache.Image{
		MediaType: types.OCIManifestSchema1, Annotations: r.Owner().Annotations(),
		Config: cache.BytesBlob(types.OCIConfigJSON, []byte("{}")), Layers: []cache.Blob{cache.BytesBlob(types.OCILayerZStd, packed)},
	}.Sealed()
	if err := r.Registry.Put(ctx, r.Repos[0], record); err != nil {
		return err
	}
	own := cache.Ref{Repo: r.Repos[0], Tag: r.tags()[0]}
	old, noOld := r.Registry.Head(ctx, own)
	for _, tag := range r.tags() {
		if err := r.Registry.Tag(ctx, own.With(tag), record); err != nil {
			return err
		}
	}
	if noOld != nil || old == record.Digest() {
		return nil //nolint:nilerr // There is nothing to delete.
	}
	return r.Registry.Delete(ctx, own.Repo, old)
}
