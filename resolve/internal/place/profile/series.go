package profile

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
)

// Life is how long prune keeps a profile. One that is in use is written again well before that.
const Life = 30 * 24 * time.Hour

// RenewalAge is the age from which a job writes a profile again, even if it has learnt nothing new.
const RenewalAge = Life / 4

// findLimit is about what a profile saves a short job.
const findLimit = 3 * time.Second

// Series is the images that share their profiles: all builds of one name, variant and platform.
type Series struct {
	Repos    []string // to look in; the first is the one to write to
	Variant  string
	Platform *v1.Platform // nil unless the image has several
}

// Profile is what an earlier job read.
type Profile struct {
	Reads
	Current bool // it is the command's own, and younger than RenewalAge
}

// Tag returns the tag of a command's profile. Numbers do not tell commands apart, since they are mostly those of a
// shard or a commit.
func (s Series) Tag(command []string) string {
	numbers := regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`)
	general := numbers.ReplaceAllString(strings.Join(command, " "), "0")
	return tagOf(s.name(), path.Base(s.Repos[0]), general)
}

// latestTag returns the tag of the latest profile of any command.
func (s Series) latestTag() string {
	return tagOf(s.name())
}

func (s Series) name() string {
	return fmt.Sprint(s.Variant, " ", s.Platform)
}

func tagOf(words ...string) string {
	id := hashing.Key(hashing.Text(fmt.Sprintf("%q", words))).Hex()
	return cache.Tag{Kind: cache.ReadsTag, ID: id}.String()
}

// Find returns a command's own profile, or else the latest of any command.
func (s Series) Find(ctx context.Context, client *registry.Client, command []string) Profile {
	ctx, cancel := context.WithTimeout(ctx, findLimit)
	defer cancel()
	if reads, written := s.read(ctx, client, s.Tag(command)); reads != nil {
		return Profile{Reads: reads, Current: time.Since(written) < RenewalAge}
	}
	return Profile{Reads: s.Latest(ctx, client)}
}

// Latest returns what the latest job read, whatever its command.
func (s Series) Latest(ctx context.Context, client *registry.Client) Reads {
	reads, _ := s.read(ctx, client, s.latestTag())
	return reads
}

func (s Series) read(ctx context.Context, client *registry.Client, tag string) (reads Reads, written time.Time) {
	for _, repo := range s.Repos {
		stored, err := client.Get(ctx, cache.Ref{Repo: repo, Tag: tag})
		if err != nil || len(stored.Layers) != 1 {
			continue
		}
		if packed, err := stored.Layers[0].Bytes(ctx); err == nil {
			return Unpack(packed), stored.Meta().Published
		}
	}
	return nil, time.Time{}
}
