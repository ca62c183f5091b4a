package main

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve"
)

// maxJobs is the most that GitHub runs of one matrix.
const maxJobs = 256

// cell is one job of a GitHub matrix.
type cell struct {
	Image    string         `json:"image"`
	Key      hashing.Key    `json:"key"`
	Ref      string         `json:"ref"`
	Values   resolve.Values `json:"values,omitempty"`
	Platform string         `json:"platform,omitempty"`
}

func matrices(planned []resolve.Planned) (map[string]string, error) {
	var byDepth [][]cell
	for _, image := range planned {
		for len(byDepth) <= image.Depth {
			byDepth = append(byDepth, []cell{})
		}
		if image.Status == resolve.Miss {
			byDepth[image.Depth] = append(byDepth[image.Depth], cell{image.Name, image.Key, image.Ref, image.Values, image.Platform})
		}
	}
	outputs := map[string]string{"any": strconv.FormatBool(len(slices.Concat(byDepth...)) > 0)}
	for depth, cells := range byDepth {
		matrix, err := json.Marshal(map[string][]cell{"include": fit(cells)})
		if err != nil {
			return nil, err
		}
		outputs["matrix-"+strconv.Itoa(depth)], outputs["any-"+strconv.Itoa(depth)] = string(matrix), strconv.FormatBool(len(cells) > 0)
	}
	return outputs, nil
}

// fit has a job take several images of one platform, between spaces, if GitHub would not run the matrix otherwise.
func fit(cells []cell) []cell {
	for each := 1; ; each++ {
		var jobs []cell
		filling, counts := map[string]int{}, map[string]int{}
		for _, c := range cells {
			if counts[c.Platform]%each == 0 {
				filling[c.Platform], jobs = len(jobs), append(jobs, c)
			} else {
				jobs[filling[c.Platform]].Image += " " + c.Image
			}
			counts[c.Platform]++
		}
		if len(jobs) <= maxJobs {
			return append([]cell{}, jobs...)
		}
	}
}
