package mount

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/safefile"
	"github.com/imgkey/imgkey/resolve/internal/container/lazy"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
	"github.com/imgkey/imgkey/resolve/internal/place/published"
)

const (
	// learnLimit keeps a registry that has gone away from holding up the end of a job.
	learnLimit = 10 * time.Second
	// quietTime is how long a script's containers must have read nothing new, for their profile to be written.
	// Nothing tells when such a job ends, and its runner may be gone a few seconds later.
	quietTime = time.Second
)

// learner keeps the profile of the command that a mount was made for. Once another command has run, it learns no more:
// the kernel has kept what the first one read, so nobody sees whether the second reads that too.
type learner struct {
	mounted *mounted

	mu      sync.Mutex
	request Request
	known   profile.Profile
	stopped bool
}

func newLearner(m *mounted, request Request, known profile.Profile) *learner {
	m.image.Expect(known.Reads)
	return &learner{mounted: m, request: request, known: known}
}

// findProfile prefers the copy on this machine to the registry's.
func findProfile(ctx context.Context, client *registry.Client, folder lazy.Folder, request Request) profile.Profile {
	path := folder.File(request.Series.Tag(request.Command))
	info, err := os.Stat(path)
	if err != nil {
		return request.Series.Find(ctx, client, request.Command)
	}
	packed, _ := os.ReadFile(path)
	return profile.Profile{Reads: profile.Unpack(packed), Current: time.Since(info.ModTime()) < profile.RenewalAge}
}

// visit is told of each later job, and fetches ahead for one with another command.
func (l *learner) visit(ctx context.Context, request Request) {
	l.mu.Lock()
	isSame := request.Series.Tag(request.Command) == l.request.Series.Tag(l.request.Command)
	if isSame {
		l.known.Current = l.known.Current && (l.request.Owner != nil || request.Owner == nil)
		l.request = request
	}
	l.stopped = l.stopped || !isSame
	l.mu.Unlock()

	if !isSame {
		m := l.mounted
		go func() { m.image.Expect(findProfile(ctx, m.registry.Load(), m.folder, request).Reads) }()
	}
}

func (l *learner) learnIfQuiet(ctx context.Context) {
	if _, last := l.mounted.image.Reads(); time.Since(last) > quietTime {
		l.learn(ctx)
	}
}

// learn keeps what has been read, unless the profile that is known is as good.
func (l *learner) learn(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.mounted
	reads, _ := m.image.Reads()
	if l.stopped || len(reads) == 0 || m.failure.Load() != nil {
		return
	}
	if l.known.Current && m.image.Foresaw(l.known.Reads, reads) {
		return
	}
	l.known = profile.Profile{Reads: reads, Current: true}

	path := m.folder.File(l.request.Series.Tag(l.request.Command))
	_ = safefile.Write(path, reads.Pack()) // It is only a hint.
	if !l.share(ctx, reads) {
		// It must look old enough for a later job to share it.
		_ = os.Chtimes(path, time.Time{}, time.Now().Add(-profile.RenewalAge))
	}
}

func (l *learner) share(ctx context.Context, reads profile.Reads) bool {
	if l.request.Owner == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, learnLimit)
	defer cancel()
	m := l.mounted
	series := l.request.Series
	repo := published.Repo{Client: m.registry.Load(), Name: series.Repos[0], Log: m.log}
	err := series.Share(ctx, repo, profile.Record{
		Reads:   reads,
		Command: l.request.Command,
		Owner:   *l.request.Owner,
		Typical: m.image.IsMostlyUnread(),
	})
	if err != nil {
		m.log.Debugf("what the job read is not shared: %v", err) // Most who run may not push.
	}
	return err == nil
}
