package lazy

import (
	"slices"
	"sync"
	"time"

	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// newsShare is the share of a job's reads that a profile must have missed, for a new one to be worth writing.
const newsShare = 0.05

// readLog holds the chunks that have been read, in order.
type readLog struct {
	mu    sync.Mutex
	reads profile.Reads
	last  time.Time // when the last was added
}

// noteRead is told of each read of an extent.
func (i *Image) noteRead(n *node, e *extent) {
	if !e.block.wasRead.Swap(true) {
		i.fetcher.guess.after(e.block)
	}
	if e.wasRead.Swap(true) {
		return
	}
	i.reads.mu.Lock()
	defer i.reads.mu.Unlock()
	i.reads.reads = append(i.reads.reads, profile.Read{Path: n.name, Offset: e.offset})
	i.reads.last = time.Now()
}

// Reads returns all that has been read since the image was opened, and when the last of it was first read.
func (i *Image) Reads() (reads profile.Reads, last time.Time) {
	i.reads.mu.Lock()
	defer i.reads.mu.Unlock()
	return slices.Clip(i.reads.reads), i.reads.last
}

// IsMostlyUnread reports whether only a small share of the image has been read.
func (i *Image) IsMostlyUnread() bool {
	return i.fetcher.guess.budget.Load() >= 0
}

// Expect fetches in the background what an earlier job read.
func (i *Image) Expect(reads profile.Reads) {
	i.fetcher.queue.addLast(i.blocksOf(reads))
}

// Foresaw reports whether fetching ahead by a profile would have brought nearly all of the reads.
func (i *Image) Foresaw(expected, reads profile.Reads) bool {
	foreseen := map[*block]bool{}
	for _, b := range i.blocksOf(expected) {
		foreseen[b] = true
	}
	missed := 0
	for _, b := range i.blocksOf(reads) {
		if !foreseen[b] {
			missed++
		}
	}
	return float64(missed) <= newsShare*float64(len(reads))
}

// blocksOf returns the block of each read that is of a file which the image has.
func (i *Image) blocksOf(reads profile.Reads) []*block {
	var blocks []*block
	for _, read := range reads {
		n := i.byFile[i.files.Find(read.Path)]
		if n == nil {
			continue
		}
		if k := n.extentAt(read.Offset); k < len(n.extents) {
			blocks = append(blocks, n.extents[k].block)
		}
	}
	return blocks
}
