package lazy

import (
	"sync"
	"sync/atomic"
)

const (
	// farthestAhead bounds how many blocks are fetched ahead of a job that reads straight through.
	farthestAhead = 48
	// A job that has read this share of the image is taken to be reading all of it.
	greedyShare = 0.25
)

// guess queues the blocks that a job is likely to read next, going by those that it has read.
type guess struct {
	queue    *queue
	live     []*block
	budget   atomic.Int64 // what the job may still read before it counts as greedy
	fetchAll sync.Once
}

func (g *guess) init(q *queue, live []*block) {
	g.queue = q
	g.live = live
	var size int64
	for _, b := range live {
		size += b.size
	}
	g.budget.Store(int64(greedyShare * float64(size)))
}

// after is told of each block when the job first reads it.
func (g *guess) after(b *block) {
	// The longer the job has been reading straight through, the farther ahead it fetches.
	streak := streakBefore(b)
	blocks := b.layer.blocks
	var ahead []*block
	for _, next := range blocks[b.index+1 : min(len(blocks), b.index+2+streak)] {
		if next.live && !next.isReady() {
			ahead = append(ahead, next)
		}
	}
	// If an earlier run has fetched this block, the job probably needs no more than that run did.
	if len(ahead) > 0 && (streak > 1 || !b.isWritten()) {
		g.queue.addFirst(ahead)
	}

	if g.budget.Add(-b.size) < 0 {
		g.fetchAll.Do(func() { g.queue.addLast(g.live) })
	}
}

// streakBefore returns how many of the blocks just before b have been read.
func streakBefore(b *block) int {
	streak := 0
	for streak < min(b.index, farthestAhead) && b.layer.blocks[b.index-streak-1].wasRead.Load() {
		streak++
	}
	return streak
}
