package lazy

import (
	"bytes"
	"sync"
)

// maxInMemory bounds the blocks that are kept in memory. It need only cover the reads that are under way, since the
// kernel keeps what it has been given.
const maxInMemory = 64 << 20

// shelf keeps blocks on disk or, while there is no room there, in memory. So a full disk slows a job, and no more.
type shelf struct {
	quota *Quota

	mu       sync.Mutex
	inMemory []*block // the oldest first
	size     int64    // of those
}

// put checks and keeps a block, given its range of the blob.
func (s *shelf) put(b *block, compressed []byte) error {
	if b.isReady() {
		return nil
	}
	content, giveBack := borrow(b.size)
	defer giveBack()
	if err := b.unpack(compressed, content); err != nil {
		return err
	}
	if s.quota.allows(b.size) {
		if _, err := b.layer.file.WriteAt(content, b.at); err == nil {
			b.onDisk.Store(true)
			return nil
		}
	}
	s.remember(b, bytes.Clone(content))
	return nil
}

func (s *shelf) remember(b *block, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.inMemory) > 0 && s.size+b.size > maxInMemory {
		oldest := s.inMemory[0]
		oldest.inMemory.Store(nil)
		s.inMemory = s.inMemory[1:]
		s.size -= oldest.size
	}
	b.inMemory.Store(&content)
	s.inMemory = append(s.inMemory, b)
	s.size += b.size
}
