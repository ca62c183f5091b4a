package ui

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	// lineInterval keeps a CI log of a five-minute transfer to thirty lines.
	lineInterval = 10 * time.Second
	// barInterval is short enough for a bar to look smooth.
	barInterval = 100 * time.Millisecond
	barWidth    = 40
)

// Progress shows a transfer: a bar on a terminal, a line now and then elsewhere.
type Progress struct {
	started  time.Time
	done     atomic.Int64 // bytes moved
	total    atomic.Int64 // bytes expected
	lastByte atomic.Int64 // the time.Duration from started to the latest byte

	// rest is the work that goes on while no byte is left to move, and restDone the percentage of it that is done.
	rest     atomic.Pointer[string]
	restDone atomic.Int64

	stop    chan struct{} // closed by End
	stopped chan struct{} // closed once the display is gone
}

// Progress starts to show a transfer whose size is not yet known. The caller calls End.
func (l *Log) Progress(title string) *Progress {
	p := &Progress{
		started: time.Now(),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(p.stopped)
		if l.isTerminal && l.level != Quiet {
			p.showBar(l, title)
		} else {
			p.showLines(l, title)
		}
	}()
	return p
}

func (p *Progress) showLines(log *Log, title string) {
	p.every(lineInterval, func() {
		if p.total.Load() > 0 || p.rest.Load() != nil {
			log.Infof("%s: %s", title, p.figures())
		}
	})
}

func (p *Progress) showBar(log *Log, title string) {
	bars := mpb.New(mpb.WithOutput(log.out), mpb.WithWidth(barWidth))
	figures := decor.Any(func(decor.Statistics) string { return p.figures() })
	bar := bars.AddBar(0, mpb.PrependDecorators(decor.Name(title+" ")), mpb.AppendDecorators(figures))
	p.every(barInterval, func() {
		bar.SetTotal(p.total.Load(), false)
		bar.SetCurrent(p.done.Load())
	})
	bar.Abort(true)
	bars.Wait()
}

// every calls show at each interval, until End is called.
func (p *Progress) every(interval time.Duration, show func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			show()
		case <-p.stop:
			return
		}
	}
}

func (p *Progress) figures() string {
	done, total, rest := p.done.Load(), p.total.Load(), p.rest.Load()
	if done < total || rest == nil {
		return Size(done) + " of " + Size(total) + ", " + p.Rate()
	}
	if percent := p.restDone.Load(); percent > 0 {
		return fmt.Sprintf("%s, %d%% done", *rest, percent)
	}
	return *rest
}

// Besides names the work that is shown while no byte is left to move, such as "unpacking".
func (p *Progress) Besides(work string) {
	p.rest.Store(&work)
}

// BesidesDone says what share of that work is done, from 0 to 1.
func (p *Progress) BesidesDone(share float64) {
	p.restDone.Store(int64(100 * share))
}

// Expect adds to the bytes that the transfer will move.
func (p *Progress) Expect(bytes int64) {
	p.total.Add(bytes)
}

// Advance adds to the bytes that the transfer has moved.
func (p *Progress) Advance(bytes int64) {
	p.done.Add(bytes)
	p.lastByte.Store(int64(time.Since(p.started)))
}

// Rate formats the speed of the transfer. The time after its last byte, such as for unpacking, does not count.
func (p *Progress) Rate() string {
	done := p.done.Load()
	elapsed := time.Since(p.started)
	if done == p.total.Load() {
		elapsed = time.Duration(p.lastByte.Load())
	}
	elapsed = max(elapsed, time.Millisecond)
	bytesPerSecond := float64(done) / elapsed.Seconds()
	return Size(int64(bytesPerSecond)) + "/s"
}

// End removes the display and returns the bytes moved.
func (p *Progress) End() int64 {
	close(p.stop)
	<-p.stopped
	return p.done.Load()
}
