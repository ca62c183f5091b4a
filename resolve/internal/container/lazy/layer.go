package lazy

import (
	"os"
	"sync"
	"sync/atomic"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/chunked"
)

// These three are part of a stored format, since they decide where a chunk is kept.
const (
	// A block is fetched with one request. At 20 MB/s, these sizes take about as long as the round trip does.
	blockCompressedSize = 384 << 10
	blockPlainSize      = 1 << 20
	// blockAlignment keeps two blocks out of one page, so that a hole in the file means a block that is not there.
	blockAlignment = 64 << 10
)

// layer is a blob of the registry, and a sparse file with as much of its files' content as has been fetched.
type layer struct {
	cache.Blob
	file   *os.File
	blocks []*block
	whole  sync.Mutex // held while the blob is read in one piece
}

// extent is where a chunk of a file is kept.
type extent struct {
	offset, size int64 // in the image's file
	block        *block
	inBlock      int64
	wasRead      atomic.Bool
}

func (e *extent) end() int64 {
	return e.offset + e.size
}

// lay gives each chunk its place, and returns the extents of each file. The places follow from the table alone, so all
// processes and images that share a layer's file agree on them.
func (l *layer) lay(files []chunked.File) [][]extent {
	extents := make([][]extent, len(files))
	for i, file := range files {
		for _, chunk := range file.Chunks {
			b := l.openBlock()
			extents[i] = append(extents[i], extent{offset: chunk.Offset, size: chunk.Size, block: b, inBlock: b.size})
			b.chunks = append(b.chunks, chunk)
			b.size += chunk.Size
		}
	}
	return extents
}

// openBlock returns the block that takes the next chunk.
func (l *layer) openBlock() *block {
	var at int64
	if len(l.blocks) > 0 {
		last := l.blocks[len(l.blocks)-1]
		if last.size < blockPlainSize && last.compressedSize() < blockCompressedSize {
			return last
		}
		at = (last.at + last.size + blockAlignment - 1) / blockAlignment * blockAlignment
	}
	b := &block{layer: l, index: len(l.blocks), at: at}
	l.blocks = append(l.blocks, b)
	return b
}
