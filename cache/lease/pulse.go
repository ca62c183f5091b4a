package lease

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
)

// Where tags are immutable a holder cannot rewrite its lease. It shows that it is alive with pulses instead, which are
// new tags with a common prefix.

func (l *Lease) pulsePrefix(holder string) string {
	return cache.Tag{Kind: cache.LeaseTag, ID: hashing.Key(hashing.Text(holder)).Hex()[:32]}.String()
}

func (l *Lease) pulse(ctx context.Context, n int) error {
	manifest := l.manifest("pulse " + strconv.Itoa(n))
	l.written = append(l.written, manifest.Digest())
	return l.registry.Tag(ctx, l.ref.With(fmt.Sprintf("%s%08x", l.pulsePrefix(l.id), n)), manifest)
}

// lastPulse returns nothing if the holder has sent none, or if that cannot be told.
func (l *Lease) lastPulse(ctx context.Context, holder string) (last string) {
	tags, _ := l.registry.Tags(ctx, l.ref.Repo)
	for _, tag := range tags {
		if strings.HasPrefix(tag, l.pulsePrefix(holder)) {
			last = max(last, tag)
		}
	}
	return last
}
