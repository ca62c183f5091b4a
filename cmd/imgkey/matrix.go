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

// fit has the first cells of a platform take on further images, between spaces, until GitHub will run the matrix.
func fit(cells []cell) []cell {
	for n := 0; len(cells) > maxJobs; n++ {
		last, taker := cells[len(cells)-1], n%maxJobs
		for tries := 0; cells[taker].Platform != last.Platform && tries < maxJobs; tries++ {
			taker = (taker + 1) % maxJobs
		}
		if cells[taker].Platform != last.Platform { // None of the first has it, so it takes a place among them.
			cells[taker], cells[len(cells)-1] = last, cells[taker]
			continue
		}
		cells[taker].Image, cells = cells[taker].Image+" "+last.Image, cells[:len(cells)-1]
	}
	return cells
}
