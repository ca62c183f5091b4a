package lazy

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/engine"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/chunked"
)

// learnLimit keeps a registry that has gone away from holding up the end of a job.
const learnLimit = 10 * time.Second

// Start is all that a lazy start takes.
type Start struct {
	Manifest *cache.Image
	About    About
	Engine   *engine.Engine
	Dir      cachedir.Dir
	Profiles Profiles // but for its Folder
	Share    bool     // the record may go to the registry
	Patience time.Duration
}

// Session is a stub with an image's files, for one job.
type Session struct {
	start   Start
	stub    *Stub
	image   *Image
	record  Profile
	release func()
}

// Begin reads the tables and the record while the engine takes the stub. The caller ends the session.
func (start Start) Begin(ctx context.Context) (_ *Session, err error) {
	if err := Possible(); err != nil {
		return nil, err
	}
	if !Prepared(start.Manifest) {
		return nil, errors.New("its layers have no tables of contents: set `lazy: true` on it in imgkey.yaml, and resolve it")
	}
	s := &Session{start: start}
	start.About.Meta.Inputs = nil
	for _, layer := range start.Manifest.Layers {
		start.About.Layers = append(start.About.Layers, layer.Descriptor)
	}
	if s.start.Profiles.Folder, s.release, err = Use(ctx, start.Dir, start.Manifest.Digest(), start.About); err != nil {
		return nil, err
	}
	var steps errgroup.Group
	steps.Go(func() (err error) {
		s.stub, err = NewStub(ctx, start.Engine, start.Dir, start.Manifest)
		return err
	})
	steps.Go(func() (err error) {
		record := make(chan Profile, 1)
		go func() { record <- s.start.Profiles.Find(ctx) }()
		s.image, err = Open(ctx, start.Manifest, Options{start.Profiles.Registry, s.start.Profiles.Folder, start.Patience})
		if s.record = <-record; err == nil {
			s.image.Expect(s.record.Reads)
		}
		return err
	})
	if err = steps.Wait(); err == nil {
		err = s.stub.Mount(ctx, s.image)
	}
	if err != nil {
		_ = s.close(ctx) // Nothing has run.
		return nil, err
	}
	return s, nil
}

// Prepared reports whether every layer of an image has been packed for a lazy start.
func Prepared(image *cache.Image) bool {
	return !slices.ContainsFunc(image.Layers, func(layer cache.Blob) bool { return !chunked.Is(layer.Annotations) })
}

// Ref returns the image to run.
func (s *Session) Ref() string { return s.stub.Ref }

func (s *Session) close(ctx context.Context) (err error) {
	defer s.release()
	if s.image != nil {
		defer s.image.Close()
	}
	if s.stub != nil {
		err = s.stub.Close(ctx)
	}
	return err
}

// End takes the stub away, and returns the bytes fetched. Its error means that the job was killed for want of a file.
func (s *Session) End(ctx context.Context) (fetched int64, err error) {
	if s.stub.failed.Load() == nil {
		learning, cancel := context.WithTimeout(context.WithoutCancel(ctx), learnLimit)
		defer cancel()
		s.start.Profiles.Learn(learning, s.image, s.record, s.start.Share)
	}
	err = s.close(ctx)
	return s.image.Fetched(), err
}
