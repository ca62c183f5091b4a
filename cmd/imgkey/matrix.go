package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve"
)

// maxMatrixJobs is the most jobs that GitHub runs of one matrix.
const maxMatrixJobs = 256

// matrixJob is one job of a GitHub matrix.
type matrixJob struct {
	Image    string         `json:"image"`
	Key      hashing.Key    `json:"key"`
	Ref      string         `json:"ref,omitempty"`
	Values   resolve.Values `json:"values,omitempty"`
	Platform string         `json:"platform,omitempty"`
}

// matrixOutputs returns the step outputs of a plan: `any`, and `matrix-N` and `any-N` for each depth N.
func matrixOutputs(planned []resolve.Planned) (map[string]string, error) {
	outputs := map[string]string{"any": "false"}
	for depth, jobs := range missesByDepth(planned) {
		matrix, err := json.Marshal(map[string][]matrixJob{"include": nonNil(fitMatrix(jobs))})
		if err != nil {
			return nil, err
		}
		outputs["matrix-"+strconv.Itoa(depth)] = string(matrix)
		outputs["any-"+strconv.Itoa(depth)] = strconv.FormatBool(len(jobs) > 0)
		if len(jobs) > 0 {
			outputs["any"] = "true"
		}
	}
	return outputs, nil
}

// withoutRefs is for a registry that is not written in the repository, and so may be a secret. GitHub drops a job's
// output that holds one, which would leave the matrix empty.
func withoutRefs(planned []resolve.Planned) []resolve.Planned {
	planned = slices.Clone(planned)
	for i := range planned {
		planned[i].Ref = ""
	}
	return planned
}

// missesByDepth returns a job for each miss. A depth at which all images hit is there too, with no jobs.
func missesByDepth(planned []resolve.Planned) [][]matrixJob {
	var byDepth [][]matrixJob
	for _, image := range planned {
		for len(byDepth) <= image.Depth {
			byDepth = append(byDepth, nil)
		}
		if image.Status != resolve.Miss {
			continue
		}
		byDepth[image.Depth] = append(byDepth[image.Depth], matrixJob{
			Image:    image.Name,
			Key:      image.Key,
			Ref:      image.Ref,
			Values:   image.Values,
			Platform: image.Platform,
		})
	}
	return byDepth
}

// fitMatrix merges as few jobs as it must for GitHub to run the matrix.
func fitMatrix(jobs []matrixJob) []matrixJob {
	for imagesPerJob := 1; ; imagesPerJob++ {
		merged := mergeJobs(jobs, imagesPerJob)
		if len(merged) <= maxMatrixJobs {
			return merged
		}
	}
}

// mergeJobs gives each job up to imagesPerJob images of one platform, with spaces between their names.
func mergeJobs(jobs []matrixJob, imagesPerJob int) []matrixJob {
	var merged []matrixJob
	imageCount := map[string]int{} // by platform
	lastJob := map[string]int{}    // by platform, an index into merged
	for _, job := range jobs {
		if imageCount[job.Platform]%imagesPerJob == 0 {
			lastJob[job.Platform] = len(merged)
			merged = append(merged, job)
		} else {
			merged[lastJob[job.Platform]].Image += " " + job.Image
		}
		imageCount[job.Platform]++
	}
	return merged
}
