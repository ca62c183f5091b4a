package lazy

import (
	"context"
	"slices"
	"sync"
)

// longestRun bounds a request that fetches ahead, since the job may come to wait for its last block.
const longestRun = 8

// queue holds the blocks to fetch ahead, and sees to it that only one goroutine gets a block at a time.
type queue struct {
	mu     sync.Mutex
	wake   *sync.Cond
	blocks []*block // the most urgent first; those that are no longer marked as queued are skipped
}

func newQueue(ctx context.Context) *queue {
	q := &queue{}
	q.wake = sync.NewCond(&q.mu)
	context.AfterFunc(ctx, func() { q.addLast(nil) })
	return q
}

func (q *queue) addFirst(blocks []*block) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.blocks = slices.Concat(blocks, q.blocks)
	q.mark(blocks)
}

func (q *queue) addLast(blocks []*block) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.blocks = append(q.blocks, blocks...)
	q.mark(blocks)
}

func (q *queue) mark(blocks []*block) {
	for _, b := range blocks {
		b.queued = true
	}
	q.wake.Broadcast()
}

// next waits for the most urgent block, and claims it with the queued blocks that follow it in its blob, so that one
// request fetches them all. It returns nil once the context has ended.
func (q *queue) next(ctx context.Context) []*block {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ctx.Err() == nil {
		if len(q.blocks) == 0 {
			q.wake.Wait()
			continue
		}
		first := q.blocks[0]
		q.blocks = q.blocks[1:]
		if run := q.claimFrom(first); run != nil {
			return run
		}
	}
	return nil
}

func (q *queue) claimFrom(first *block) []*block {
	// A short queue is shared out among the connections.
	longest := min(longestRun, 1+len(q.blocks)/connections)
	var run []*block
	for _, b := range first.layer.blocks[first.index:] {
		if len(run) == longest || !b.queued || b.claimed != nil || b.isReady() {
			break
		}
		b.queued = false
		b.claimed = make(chan struct{})
		run = append(run, b)
	}
	return run
}

// claim takes a block for the caller and returns nil, or else returns what is closed when its holder is done.
func (q *queue) claim(b *block) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.claimed != nil {
		return b.claimed
	}
	b.claimed = make(chan struct{})
	return nil
}

func (q *queue) release(b *block) {
	q.mu.Lock()
	defer q.mu.Unlock()
	close(b.claimed)
	b.claimed = nil
}
