package ui

import (
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// lineInterval keeps a CI log of a five-minute transfer to thirty lines.
const lineInterval = 10 * time.Second

// Size prints a number of bytes for people.
func Size(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }

// Progress shows a transfer: a bar on a terminal, a line now and then elsewhere.
type Progress struct {
	done, total atomic.Int64
	started     time.Time
	moving      atomic.Int64 // the time from the start to the latest byte
	stop, ended chan struct{}
}

// Progress starts to show a transfer whose size is not yet known.
func (l *Log) Progress(title string) *Progress {
	p := &Progress{started: time.Now(), stop: make(chan struct{}), ended: make(chan struct{})}
	figures := func() string {
		return Size(p.done.Load()) + " of " + Size(p.total.Load()) + ", " + p.Rate()
	}
	go func() {
		defer close(p.ended)
		if !l.terminal || l.level == Quiet {
			p.every(lineInterval, func() {
				if p.total.Load() > 0 {
					l.Infof("%s: %s", title, figures())
				}
			})
			return
		}
		bars := mpb.New(mpb.WithOutput(l.out), mpb.WithWidth(40))
		bar := bars.AddBar(0, mpb.PrependDecorators(decor.Name(title+" ")),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return figures() })))
		p.every(100*time.Millisecond, func() {
			bar.SetTotal(p.total.Load(), false)
			bar.SetCurrent(p.done.Load())
		})
		bar.Abort(true)
		bars.Wait()
	}()
	return p
}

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

// Expect adds to the bytes that the transfer will move.
func (p *Progress) Expect(bytes int64) { p.total.Add(bytes) }

// Advance adds to the bytes that it has moved.
func (p *Progress) Advance(bytes int64) {
	p.done.Add(bytes)
	p.moving.Store(int64(time.Since(p.started)))
}

// Rate prints the speed of the transfer. What comes after its last byte, such as unpacking, does not count.
func (p *Progress) Rate() string {
	took := time.Since(p.started)
	if p.done.Load() == p.total.Load() {
		took = time.Duration(p.moving.Load())
	}
	return Size(int64(float64(p.done.Load())/max(took.Seconds(), 0.001))) + "/s"
}

// End takes the display down and returns the bytes moved.
func (p *Progress) End() int64 {
	close(p.stop)
	<-p.ended
	return p.done.Load()
}
