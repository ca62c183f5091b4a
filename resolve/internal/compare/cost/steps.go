package cost

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/fault"
)

// Step is an instruction that took time or space.
type Step struct {
	// Place is the builder's name for it, such as "toolchain 2/5". A step of the base has none.
	Place   string  `json:"place,omitempty"`
	Command string  `json:"command"`
	Size    int64   `json:"size"` // of its compressed layer
	Seconds float64 `json:"seconds"`
	Reused  bool    `json:"reused"`
}

// stepsOf returns the steps of other stages, and then those of the image's history.
func stepsOf(history []v1.History, layers []cache.Blob, timing cache.Timing) []Step {
	steps := []Step{}
	timed := map[int]cache.StepTiming{}
	var pulling float64
	for _, step := range timing.Steps {
		switch {
		case step.FromEnd > 0:
			timed[len(history)-step.FromEnd] = step
		case step.Instruction == "FROM":
			pulling += step.Seconds
		case step.Instruction != "WORKDIR":
			command := step.Instruction + ", step " + step.Place
			steps = append(steps, Step{Place: step.Place, Command: command, Seconds: step.Seconds, Reused: step.Reused})
		}
	}

	base := Step{Command: "FROM, the base image", Seconds: pulling}
	packed := Step{Command: "the layers that imgkey packed for `layers: delta`"}
	unnamed := Step{Command: "layers that its history does not name"}
	var own []Step
	for i, entry := range history {
		var size int64
		if !entry.EmptyLayer && len(layers) > 0 {
			size = layers[0].Size
			layers = layers[1:]
		}
		step, isTimed := timed[i]
		switch {
		case strings.HasPrefix(entry.CreatedBy, pack.PackedStep):
			packed.Size += size
		case len(timed) > 0 && !isTimed && own == nil:
			base.Size += size
		case isTimed || size > 0:
			own = append(own, Step{
				Place:   step.Place,
				Command: cmp.Or(readable(entry.CreatedBy), unnamed.Command),
				Size:    size,
				Seconds: step.Seconds,
				Reused:  step.Reused,
			})
		}
	}
	for _, layer := range layers {
		unnamed.Size += layer.Size
	}
	return slices.Concat(ifSized(base), steps, own, ifSized(packed), ifSized(unnamed))
}

func ifSized(step Step) []Step {
	if step.Size == 0 {
		return nil
	}
	return []Step{step}
}

// readable turns an entry of a history back into an instruction, on one line.
func readable(createdBy string) string {
	command := strings.Join(strings.Fields(createdBy), " ")
	command = strings.TrimSuffix(command, " # buildkit")
	command = strings.TrimPrefix(command, "/bin/sh -c #(nop) ")
	argsAndShell := regexp.MustCompile(`^(RUN )?(\|\d+ .*?)?/bin/(ba)?sh( -[^c]\S*( pipefail)?)* -\w*c `)
	return fault.Redact(argsAndShell.ReplaceAllString(command, "RUN "))
}
