package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAMatrixFitsGitHubAndLosesNoImage(t *testing.T) {
	var cells []cell
	for n := range 700 {
		platform := []string{"amd64", "arm64", "s390x"}[n/340]
		cells = append(cells, cell{Image: fmt.Sprint(platform, "-", n), Platform: platform})
	}
	jobs, seen := fit(cells), map[string]bool{}
	for _, job := range jobs {
		for image := range strings.FieldsSeq(job.Image) {
			if seen[image] = true; !strings.HasPrefix(image, job.Platform) {
				t.Errorf("%s is in a job for %s", image, job.Platform)
			}
		}
	}
	if len(jobs) > maxJobs || len(seen) != 700 {
		t.Errorf("%d jobs have %d images", len(jobs), len(seen))
	}
}
