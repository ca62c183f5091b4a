package lazy

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/internal/cachedir"
)

const (
	// DefaultLimit is room for all of a few large images.
	DefaultLimit = 50e9
	// The job needs the disk too, so a tenth of it stays free, or this much of a large one.
	maxReserve = 1e9
	// recountAfter is how much may be written before the disk is looked at again. Others write there too.
	recountAfter = 64 << 20
	// recountWhenFull is how long a disk that had no room is taken to have none.
	recountWhenFull = 5 * time.Second
)

// Quota bounds the room that the lazy folders of a cache take. To stay within it, it deletes the folders that nobody
// uses, the least recently used first. It is safe for concurrent use.
type Quota struct {
	dir   cachedir.Dir
	limit int64

	mu        sync.Mutex
	granted   int64 // what may be written before the next count
	fullUntil time.Time
}

// NewQuota returns the quota of a cache.
func NewQuota(dir cachedir.Dir, limit int64) *Quota {
	return &Quota{dir: dir, limit: limit}
}

// allows reports whether so many bytes may be written, and counts them if so. For 0, it reports whether any may.
func (q *Quota) allows(size int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Now().Before(q.fullUntil) {
		return false
	}
	if size >= q.granted {
		q.granted = min(q.makeRoom(max(size, blockPlainSize)), recountAfter)
	}
	if size >= q.granted {
		q.fullUntil = time.Now().Add(recountWhenFull)
		return false
	}
	q.granted -= size
	return true
}

// makeRoom deletes folders until there is more room than that, or none is left to delete. It returns the room.
func (q *Quota) makeRoom(wanted int64) int64 {
	folders := Folders(q.dir)
	slices.SortFunc(folders, func(a, b Folder) int { return a.LastUse().Compare(b.LastUse()) })
	room := q.room()
	for _, folder := range folders {
		if room > wanted {
			break
		}
		if folder.Remove(q.dir) == nil {
			room = q.room()
		}
	}
	return room
}

func (q *Quota) room() int64 {
	sizes := map[string]int64{}
	for _, folder := range Folders(q.dir) {
		maps.Copy(sizes, folder.Sizes())
	}
	room := q.limit
	for _, size := range sizes {
		room -= size
	}

	var disk unix.Statfs_t
	if err := unix.Statfs(q.dir.Path(cachedir.Lazy), &disk); err != nil {
		return room // A write that fails tells as much.
	}
	total := float64(disk.Blocks) * float64(disk.Bsize)
	free := float64(disk.Bavail) * float64(disk.Bsize)
	return min(room, int64(free-min(total/10, maxReserve)))
}
