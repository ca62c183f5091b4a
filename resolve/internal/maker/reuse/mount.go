package reuse

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
)

// Carrier moves the files of cache mounts between a builder and the registry.
type Carrier struct {
	// Run runs an errand in the builder, and returns the folder with its output.
	Run         func(context.Context, build.Errand) (string, error)
	Platform    v1.Platform
	Compression cache.Compression
	Limit       int64 // bytes of each mount
}

// Mount is one cache mount of a build. It is not safe for concurrent use.
type Mount struct {
	dockerctx.CacheMount
	carrier Carrier
	inputs  []string // of each of its steps
	// WillRun means that one of its steps is expected to run, so that the mount is worth bringing down.
	WillRun bool

	saved *cache.Image // the latest form that is or will be in the registry; nil if there is none
	files *contents    // of saved, once the builder has them
}

// Mount finds out what earlier builds have left of a cache mount.
func (s Start) Mount(mount dockerctx.CacheMount, inputs Inputs, carrier Carrier) *Mount {
	m := &Mount{CacheMount: mount, carrier: carrier, saved: s.latestMount(mount.ID)}
	for _, step := range mount.Steps {
		digest := inputs.Of(step)
		m.inputs = append(m.inputs, digest)
		m.WillRun = m.WillRun || !s.hasStep(mount.ID, digest)
	}
	return m
}

// restoreScript leaves alone what a builder that was kept has in a newer form.
const restoreScript = `cp -a -u /imgkey/image/` + filesDir + `/. /imgkey/mount/`

// Restore fills the mount from the registry, and returns how many bytes its files have. If that fails, the next Save
// starts anew.
func (m *Mount) Restore(ctx context.Context) (int64, error) {
	saved := m.saved
	if saved == nil {
		return 0, nil
	}
	m.saved = nil
	files, err := readContents(ctx, saved)
	if err != nil {
		return 0, err
	}
	errand := build.Errand{Mount: m.CacheMount, Script: restoreScript, Image: RefOf(saved)}
	if _, err := m.carrier.Run(ctx, errand); err != nil {
		return 0, err
	}
	m.saved = saved
	m.files = files
	return files.size(), nil
}

// saveScript lists the mount, and archives each file whose line is not in `before`. A step may be running beside it, so
// it passes over a file that vanishes or changes. It needs only the programs that busybox has.
const saveScript = `export LC_ALL=C
cd /imgkey/mount
find . -name '*
*' -prune -o ! -type s -exec stat -c '%f %s %Y %n' {} + >/out/listing || test -s /out/listing
sort /imgkey/in/before /imgkey/in/before /out/listing | uniq -u | cut -d ' ' -f 4- >/out/changed
tr '\n' '\0' </out/changed | xargs -0 tar -c --no-recursion -f - >/out/changed.tar || test -s /out/changed.tar
`

// Save packs the files that have changed since the last Restore or Save, and returns how many bytes it has added.
func (m *Mount) Save(ctx context.Context) (int64, error) {
	old := m.files
	var kept []cache.Blob
	if old == nil || old.isWasteful(len(m.saved.Layers)) {
		old = &contents{}
	} else {
		kept = m.saved.Layers[:len(m.saved.Layers)-1]
	}
	errand := build.Errand{Mount: m.CacheMount, Script: saveScript, Input: map[string][]byte{"before": old.listing()}}
	out, err := m.carrier.Run(ctx, errand)
	if err != nil {
		return 0, err
	}
	archive := filepath.Join(out, "changed.tar")
	defer os.Remove(archive)
	change, err := readChange(old, filepath.Join(out, "listing"), archive, m.carrier.Limit)
	if err != nil {
		return 0, err
	}
	defer change.close()
	added, err := m.carrier.pack(ctx, change, out)
	if err != nil {
		return 0, err
	}
	m.files = change.result
	m.files.DiffIDs = slices.Concat(old.DiffIDs, added.diffIDs)
	m.saved, err = m.carrier.image(ctx, slices.Concat(kept, added.blobs), m.files, out)
	return (&cache.Image{Layers: added.blobs}).Size(), err
}

// Entry returns the mount as an entry of a build cache, or nil if nothing of it is saved.
func (m *Mount) Entry() *cache.Image {
	if m.saved == nil {
		return nil
	}
	return annotated(m.saved, annotationMount, m.ID, m.inputs...)
}
