package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAMatrixFitsGitHubAndLosesNoImage(t *testing.T) {
	const images = 700
	platforms := []string{"amd64", "arm64", "s390x"}
	var misses []matrixJob
	for n := range images {
		platform := platforms[n/340]
		misses = append(misses, matrixJob{Image: fmt.Sprint(platform, "-", n), Platform: platform})
	}

	jobs := fitMatrix(misses)

	seen := map[string]bool{}
	for _, job := range jobs {
		for image := range strings.FieldsSeq(job.Image) {
			seen[image] = true
			if !strings.HasPrefix(image, job.Platform) {
				t.Errorf("%s is in a job for %s", image, job.Platform)
			}
		}
	}
	if len(jobs) > maxMatrixJobs || len(seen) != images {
		t.Errorf("%d jobs have %d images", len(jobs), len(seen))
	}
}
