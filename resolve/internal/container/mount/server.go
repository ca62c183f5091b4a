package mount

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/imgkey/imgkey/internal/ui"
)

const (
	// checkInterval is how often a server asks the engine what has become of the stub.
	checkInterval = 2 * time.Second
	// firstVisitLimit ends a server whose starter was killed before it could visit.
	firstVisitLimit = time.Minute
	// awayLimit is how long an engine may be away before the mount is taken off.
	awayLimit = 10 * time.Second
)

// server answers the clients of one mount, and decides when it ends.
type server struct {
	log    *ui.Log
	cancel context.CancelFunc // ends the server

	mu         sync.Mutex
	mounted    *mounted
	visits     int // that have not ended
	idle       time.Duration
	lastUse    time.Time
	lastAnswer time.Time // of the engine
}

// run serves until it is time to end, and reports whether nothing is left of the stub.
func run(ctx context.Context, h home, listener *net.UnixListener, log *ui.Log) (retired bool, err error) {
	stub, err := stubOf(h)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{
		log:    log,
		cancel: cancel,

		mounted:    &mounted{stub: stub, log: log, unmounted: cancel},
		idle:       firstVisitLimit,
		lastUse:    time.Now(),
		lastAnswer: time.Now(),
	}
	go s.accept(ctx, listener)

	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			s.look(ctx, false)
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mounted.close(ctx), nil
}

func (s *server) accept(ctx context.Context, listener *net.UnixListener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return // The process is ending.
		}
		go s.answer(ctx, conn)
	}
}

// answer ignores a client that has gone away.
func (s *server) answer(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var m message
	if json.NewDecoder(conn).Decode(&m) != nil {
		return
	}
	answers := json.NewEncoder(conn)
	if m.Visit == nil {
		_ = answers.Encode(s.look(ctx, m.Stop))
		return
	}

	first, before := s.beginVisit(ctx, m)
	_ = answers.Encode(first)
	if first.Failure != nil && !s.mounted.isOpen() {
		s.cancel()
	}
	if first.Failure != nil || first.Ending {
		return
	}
	_, _ = io.Copy(io.Discard, conn)
	_ = answers.Encode(s.endVisit(ctx, before))
}

func (s *server) beginVisit(ctx context.Context, m message) (answer, tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return answer{Ending: true}, tally{}
	}
	setEnvironment(m.Env)
	before := s.mounted.tally()
	err := s.mounted.offer(ctx, *m.Visit)
	if s.mounted.isOpen() && err != nil {
		// The engine has lost the stub. A new server makes another.
		s.log.Infof("ending, because %v", err)
		s.cancel()
		return answer{Ending: true}, tally{}
	}
	if err != nil {
		return answer{Failure: failureOf(err)}, tally{}
	}
	s.visits++
	s.idle = m.Visit.Idle
	return answer{Earlier: s.mounted.untold.Swap(nil)}, before
}

func (s *server) endVisit(ctx context.Context, before tally) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visits--
	s.lastUse = time.Now()

	now := s.mounted.tally()
	last := answer{Fetched: now.fetched - before.fetched}
	if now.failure != before.failure {
		last.Failure = now.failure
		s.mounted.untold.Store(nil)
	} else if s.visits == 0 {
		s.mounted.learner.learn(ctx)
	}
	return last
}

// look asks the engine whether the image is in use, and ends the server if it is not needed any more.
// With stop, only a running container or a visit counts as a need.
func (s *server) look(ctx context.Context, stop bool) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visits > 0 {
		return answer{InUse: true}
	}
	needed, running := s.isNeeded(ctx)
	if !needed || stop && !running {
		s.cancel()
	}
	if ctx.Err() == nil && s.mounted.isOpen() {
		s.mounted.learner.learnIfQuiet(ctx)
	}
	return answer{InUse: running, Ending: ctx.Err() != nil}
}

func (s *server) isNeeded(ctx context.Context) (needed, running bool) {
	if !s.mounted.isOpen() {
		return time.Since(s.lastUse) < s.idle, false
	}
	ctx, cancel := context.WithTimeout(ctx, engineLimit)
	defer cancel()
	stub := s.mounted.stub
	containers, listErr := stub.containers(ctx)
	named, nameErr := stub.isNamed(ctx)
	if listErr != nil || nameErr != nil {
		// Containers can outlive their engine. Without its mount, the server ends as soon as none of them is left.
		if time.Since(s.lastAnswer) > awayLimit {
			s.mounted.detach()
		}
		return true, false
	}
	s.lastAnswer = time.Now()

	if slices.ContainsFunc(containers, isRunning) {
		s.lastUse = time.Now()
		return true, true
	}
	return (named || len(containers) > 0) && time.Since(s.lastUse) < s.idle, false
}
