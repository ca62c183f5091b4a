package maker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/maker/reuse"
)

const (
	// checkpointEvery bounds what a build loses when its machine is taken away with no warning.
	checkpointEvery = 10 * time.Minute
	// lastSaveLimit is how long a build that was stopped goes on saving its mounts.
	lastSaveLimit = 10 * time.Minute
)

// mounts are the cache mounts that one build carries.
type mounts struct {
	*job
	all   []*reuse.Mount
	saves bool
}

// restoreMounts brings down those whose steps will run, and names them in the job's request.
func (j *job) restoreMounts(ctx context.Context, builder *build.BuildKit) *mounts {
	m := &mounts{job: j, saves: j.sharesCache && !builder.IsPodman()}
	j.mounts = m
	if j.Cold {
		j.request.Reuse.MountNamespace = "imgkey/" + j.request.Tag
	}
	if j.BuildCache.Mode != target.CacheAll || j.Cold || j.Earlier.Registries == nil {
		return m
	}
	if m.saves {
		// What goes up must hold nothing of other projects, of other branches, or of builds from someone's edits.
		line := fmt.Sprint(j.Ref.Repo, j.line(ctx))
		j.request.Reuse.MountNamespace = "imgkey/" + hashing.Key(hashing.Text(line)).Hex()[:16]
	}
	if builder.IsPodman() && j.caches.Mounts != nil {
		j.Log.Infof("%s: Podman reads the saved cache mounts, and saves none", j.Target)
	}
	carrier := reuse.Carrier{
		Run:         func(ctx context.Context, e build.Errand) (string, error) { return j.runErrand(ctx, builder, e) },
		Platform:    platformOf(j.Recipe.Builds[0]),
		Compression: j.Packing.Compression,
		Limit:       j.BuildCache.MountLimit,
	}
	for _, found := range j.caches.Mounts {
		if err := j.checkCarriable(found); err != nil {
			j.Log.Warnf("%s: the cache mount %s stays in the builder: %v", j.Target, found.ID, err)
			continue
		}
		mount := j.start.Mount(found, j.inputs(ctx), carrier)
		mount.WillRun = mount.WillRun || j.request.Settings.Uncached != nil
		m.all = append(m.all, mount)
		if mount.WillRun {
			m.restore(ctx, mount)
		}
	}
	return m
}

func (j *job) checkCarriable(mount dockerctx.CacheMount) error {
	switch {
	case mount.Base == "":
		return errors.New("its stage has no base image to run a shell in")
	case j.inherited[mount.Base].Triggers != nil:
		return errors.New("its stage's base has ONBUILD instructions")
	default:
		return nil
	}
}

func (j *job) runErrand(ctx context.Context, builder *build.BuildKit, errand build.Errand) (string, error) {
	dir, err := j.Dir.NewScratch()
	if err != nil {
		return "", err
	}
	j.cleanup.Add(dir.Remove)
	return builder.Run(ctx, errand, j.request, dir.Path)
}

func (m *mounts) restore(ctx context.Context, mount *reuse.Mount) {
	size, err := mount.Restore(ctx)
	if err != nil && ctx.Err() == nil {
		m.Log.Warnf("%s: the cache mount %s starts empty: %v", m.Target, mount.ID, err)
	} else if size > 0 {
		m.Log.Infof("%s: restored %s of the cache mount %s", m.Target, ui.Size(size), mount.ID)
	}
}

// during saves the mounts now and then while a build runs, and once it has ended, however that was.
func (m *mounts) during(ctx context.Context, run func() (build.Result, error)) (build.Result, error) {
	if !m.saves || m.all == nil || ctx.Err() != nil {
		return run()
	}
	saving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	running, ended := context.WithCancel(ctx)
	idle := make(chan struct{})
	go func() {
		defer close(idle)
		for proc.Sleep(running, checkpointEvery) == nil {
			m.save(saving, func(mount *reuse.Mount) bool { return mount.Shared })
			m.keepUnfinished(saving)
		}
	}()
	result, err := run()
	ended()
	if ctx.Err() != nil {
		m.Log.Infof("%s: saving its cache mounts first", m.Target)
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastSaveLimit, stop) })()
	<-idle
	m.save(saving, func(*reuse.Mount) bool { return true })
	if err != nil || ctx.Err() != nil {
		m.keepUnfinished(saving)
	}
	return result, err
}

func (m *mounts) save(ctx context.Context, wanted func(*reuse.Mount) bool) {
	for _, mount := range m.all {
		if !mount.WillRun || !wanted(mount) {
			continue
		}
		added, err := mount.Save(ctx)
		if err != nil {
			m.Log.Warnf("%s: the cache mount %s is not saved: %v", m.Target, mount.ID, err)
		} else {
			m.Log.Infof("%s: the cache mount %s has %s to upload", m.Target, mount.ID, ui.Size(added))
		}
	}
}

func (m *mounts) entries() []*cache.Image {
	var entries []*cache.Image
	for _, mount := range m.all {
		if entry := mount.Entry(); entry != nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// keepUnfinished publishes the mounts with no image, so that another try starts where this one has come to.
func (m *mounts) keepUnfinished(ctx context.Context) {
	entries := reuse.WithoutSteps(m.entries())
	if entries == nil || !m.saves {
		return
	}
	m.unfinished = true
	if err := m.repo().PutUnfinished(ctx, m.line(ctx), m.buildCache(entries)); err != nil {
		m.Log.Warnf("%s: its cache mounts are not saved: %v", m.Target, err)
	}
}
