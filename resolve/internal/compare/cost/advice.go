package cost

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/ui"
)

const (
	// Waste is worth an edit from this share of the image, and this size.
	wasteShare = 0.02
	leastWaste = 1 << 20
	// slowSeconds is how long a step takes before its place matters.
	slowSeconds = 30
	// leastMisses is how many builds must agree that a step changes often.
	leastMisses = 2
)

// advise says only what the figures support, and so often nothing.
func advise(report Report, builds []cache.Timing) []string {
	isLarge := func(size int64) bool {
		return size >= leastWaste && float64(size) >= wasteShare*float64(report.Unpacked)
	}
	advice := []string{}
	if order := adviseOrder(report.Steps, builds); order != "" {
		advice = append(advice, order)
	}
	if isLarge(report.Deleted) {
		advice = append(advice, fmt.Sprintf("Every pull unpacks %s of files that a later layer deletes or replaces. "+
			"Delete them in the step that makes them.", ui.Size(report.Deleted)))
	}
	for _, folder := range report.Caches {
		if isLarge(folder.Size) {
			advice = append(advice, fmt.Sprintf("%s holds %s of downloads. Empty it in the step that fills it, "+
				"or make it a cache mount.", folder.Path, ui.Size(folder.Size)))
		}
	}
	return advice
}

// adviseOrder looks for a copy at which most misses begin, with a slow step behind it.
func adviseOrder(steps []Step, builds []cache.Timing) string {
	began := map[string]int{}
	misses := 0
	for _, build := range builds {
		if place, known := firstToRun(build); known {
			began[place]++
			misses++
		}
	}
	for i, step := range steps {
		count := began[step.Place]
		if !isCopy(step) || count < leastMisses || 2*count <= misses {
			continue
		}
		if slow, found := slowStepBehind(step, steps[i+1:]); found {
			return fmt.Sprintf("In %d of %d misses, the first step to change was `%.50s`, so `%.50s` ran again, which "+
				"takes %s. If that step does not need those files, put it first.",
				count, misses, step.Command, slow.Command, ui.Seconds(slow.Seconds))
		}
	}
	return ""
}

// firstToRun returns the place of the first of the image's own steps that a build could not reuse.
// That says nothing of a build which had no steps to take.
func firstToRun(build cache.Timing) (place string, known bool) {
	if reused, _ := build.Reused(); reused == 0 && !build.Warm {
		return "", false
	}
	var first cache.StepTiming
	for _, step := range build.Steps {
		if !step.Reused && step.FromEnd > first.FromEnd {
			first = step
		}
	}
	return first.Place, first.Place != ""
}

func isCopy(step Step) bool {
	return strings.HasPrefix(step.Command, "COPY ") || strings.HasPrefix(step.Command, "ADD ")
}

// slowStepBehind passes over the RUN that comes next, for which the files were copied, unless those are all files.
func slowStepBehind(copied Step, later []Step) (Step, bool) {
	runs := slices.DeleteFunc(slices.Clone(later), isCopy)
	words := strings.Fields(copied.Command)
	sources := words[:len(words)-1]
	if !slices.Contains(sources, ".") && len(runs) > 0 {
		runs = runs[1:]
	}
	for _, run := range runs {
		if run.Seconds >= slowSeconds {
			return run, true
		}
	}
	return Step{}, false
}
