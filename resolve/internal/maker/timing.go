package maker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/imgkey/imgkey/build"
	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
)

// mostTimedSteps bounds an annotation.
const mostTimedSteps = 200

func (j *job) timing(history []artifact.Step) cache.Timing {
	timing := cache.Timing{
		Seconds: time.Since(j.started).Round(time.Millisecond).Seconds(),
		Warm:    j.request.Reuse.From != nil,
	}
	if j.steps != nil {
		steps := stepTimings(j.steps, j.Recipe.Builds[0].Analysis.Chain, history)
		timing.Steps = steps[max(0, len(steps)-mostTimedSteps):]
	}
	return timing
}

// stepTimings sorts the steps, and links those of the image's own stages to its history.
//
// The two spell an instruction differently, so they are matched by kind, from the end. A step that the builder does not
// list is one that it shares with another stage, and so comes before all that it does list.
func stepTimings(steps []build.Step, chain []dockerctx.StageName, history []artifact.Step) []cache.StepTiming {
	depth := func(step build.Step) int {
		return slices.IndexFunc(chain, func(name dockerctx.StageName) bool { return name.Is(step.Stage) })
	}
	steps = slices.SortedStableFunc(slices.Values(steps), func(a, b build.Step) int {
		return cmp.Or(cmp.Compare(depth(a), depth(b)), cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Number, b.Number))
	})

	unmatched := map[string][]int{}
	for i, entry := range history {
		kind := instructionOf(entry.Command)
		unmatched[kind] = append(unmatched[kind], len(history)-i)
	}
	timings := make([]cache.StepTiming, len(steps))
	for i, step := range slices.Backward(steps) {
		timings[i] = cache.StepTiming{
			Place:       step.Place(),
			Instruction: step.Instruction,
			Seconds:     step.Took.Round(time.Millisecond).Seconds(),
			Reused:      step.Reused,
		}
		if entries := unmatched[step.Instruction]; depth(step) >= 0 && len(entries) > 0 {
			timings[i].FromEnd = entries[len(entries)-1]
			unmatched[step.Instruction] = entries[:len(entries)-1]
		}
	}
	return timings
}

// instructionOf returns RUN, COPY or ADD for an entry of a history, and nothing for another.
func instructionOf(createdBy string) string {
	// Podman writes each instruction as a shell's command, and marks those that are none.
	_, marked, isMarked := strings.Cut(createdBy, "-c #(nop) ")
	switch {
	case isMarked:
		createdBy = strings.TrimSpace(marked)
	case strings.HasPrefix(createdBy, "/"), strings.HasPrefix(createdBy, "|"):
		return "RUN"
	}
	word, _, _ := strings.Cut(createdBy, " ")
	if !slices.Contains([]string{"RUN", "COPY", "ADD"}, word) {
		return ""
	}
	return word
}
