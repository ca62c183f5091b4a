// Package cost says why an image is large and why its build is slow. It reads nothing itself.
package cost

import (
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/compare"
	"github.com/imgkey/imgkey/resolve/internal/place/profile"
)

// Facts is what is known of one platform of an image.
type Facts struct {
	Meta     cache.Meta
	Layers   []cache.Blob
	Contents compare.Contents
	// Builds are the timings of some builds of the same name, this one's among them.
	Builds []cache.Timing
	// Jobs holds what each recorded job has read.
	Jobs []profile.Reads
}

// Report is what an image costs. Sizes are in bytes, and each list but Steps has the largest first.
type Report struct {
	Ref    string      `json:"ref"`
	Digest string      `json:"digest"`
	Key    hashing.Key `json:"key,omitempty"`

	By         string    `json:"by,omitempty"`
	Source     string    `json:"source,omitempty"`
	Commit     string    `json:"commit,omitempty"`
	Branch     string    `json:"branch,omitempty"`
	Built      time.Time `json:"built,omitzero"`
	Seconds    float64   `json:"seconds,omitempty"`
	OldestStep time.Time `json:"oldestStep,omitzero"`

	// Size is that of its compressed layers. The sizes of Steps add up to it.
	Size  int64  `json:"size"`
	Steps []Step `json:"steps"`
	// Unpacked is the size of the files that a container sees. The sizes of Folders add up to it.
	Unpacked int64             `json:"unpacked"`
	Folders  []Path            `json:"folders"`
	Packages []compare.Package `json:"packages,omitzero"`

	// Deleted is the size of the files that its layers hold and later layers delete or replace.
	Deleted int64 `json:"deleted"`
	// Caches are the folders in which package managers have left their downloads.
	Caches []Path `json:"caches"`
	// Jobs is how many jobs have recorded their reads, and Unread what none of them has read.
	Jobs   int    `json:"jobs"`
	Unread []Path `json:"unread"`

	Advice []string `json:"advice"`
}

// Of works out a report, all but its reference and digest.
func Of(facts Facts) Report {
	meta := facts.Meta
	files := facts.Contents.Files
	report := Report{
		Key:        meta.Key,
		By:         meta.By,
		Source:     meta.Source,
		Commit:     meta.Revision,
		Branch:     meta.Branch,
		Built:      meta.BuildTime(),
		Seconds:    meta.Timing.Seconds,
		OldestStep: meta.StepsTime(),
		Steps:      stepsOf(facts.Contents.History, facts.Layers, meta.Timing),
		Folders:    largestFolders(files),
		Packages:   facts.Contents.Packages,
		Deleted:    facts.Contents.Deleted,
		Caches:     packageCaches(files),
		Jobs:       len(facts.Jobs),
		Unread:     unreadPaths(files, facts.Jobs),
	}
	for _, layer := range facts.Layers {
		report.Size += layer.Size
	}
	report.Unpacked = Total(report.Folders)
	report.Advice = advise(report, facts.Builds)
	return report
}
