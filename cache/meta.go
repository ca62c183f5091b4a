package cache

import (
	"time"

	"github.com/imgkey/imgkey/hashing"
)

// Meta is what an image records that later commands cannot work out.
type Meta struct {
	Key        hashing.Key     `json:"key"`
	Variant    string          `json:"variant,omitempty"`
	Inputs     hashing.Summary `json:"inputs,omitempty"`
	Source     string          `json:"source,omitempty"` // the repository that it was published from
	Revision   string          `json:"revision,omitempty"`
	Published  time.Time       `json:"published"`
	FromCommit bool            `json:"fromCommit"`        // Revision alone determines Key
	Aliases    []string        `json:"aliases,omitempty"` // regular expressions for the extra tags that imgkey set

	// Images of the first release have none of the rest.

	// Project is the project's folder in Source.
	Project string `json:"project,omitempty"`
	// Home is a digest of the machine and folder of a project that is outside git, and so has no Source.
	Home string `json:"home,omitempty"`
	// Inheritable means that it read nothing that only someone's own machine had.
	Inheritable bool `json:"inheritable,omitempty"`
	// Generated holds digests of the names of the files and variables that CI gave it.
	Generated []string `json:"generated,omitempty"`
	// Built stays the same when the image is copied or repacked, and so tells one build of a key from another.
	Built time.Time `json:"built,omitzero"`
	// Parents holds Built of each image that it was built on, and of their parents in turn.
	Parents map[hashing.Key]time.Time `json:"parents,omitempty"`
	// Steps holds short digests of its Dockerfile's instructions.
	Steps []string `json:"steps,omitempty"`
	// Refreshed is when the refresh began that its steps belong to. Only builds with the same time share steps.
	Refreshed time.Time `json:"refreshed,omitzero"`
	// OldestStep is when the oldest of its steps ran, if an earlier build ran that.
	OldestStep time.Time `json:"oldestStep,omitzero"`
	// Timing is how long its build took.
	Timing Timing `json:"timing,omitzero"`
	// By is who built it: the account that started the CI job, or else git's user name.
	By string `json:"by,omitempty"`
	// Branch is the one that it was published from.
	Branch string `json:"branch,omitempty"`
	// BaseArgs names the args that a base's ONBUILD declares, and that are not in the key. None of them had a value.
	BaseArgs []string `json:"baseArgs,omitempty"`
	// Labels is a digest of the labels and annotations that the config gave it, which are outside the key.
	Labels string `json:"labels,omitempty"`
}

// BuildTime is Built, or the nearest to it that the image records.
func (m Meta) BuildTime() time.Time {
	if m.Built.IsZero() {
		return m.Published
	}
	return m.Built
}

// StepsTime is the time from which an image ages: that of its oldest step.
func (m Meta) StepsTime() time.Time {
	if m.OldestStep.IsZero() {
		return m.BuildTime()
	}
	return m.OldestStep
}

// WithBuildOf returns the record with all that only the image's build knew taken from another.
func (m Meta) WithBuildOf(made Meta) Meta {
	m.Built = made.BuildTime()
	m.Parents = made.Parents
	m.Refreshed = made.Refreshed
	m.OldestStep = made.OldestStep
	m.Timing = made.Timing
	m.By = made.By
	m.BaseArgs = made.BaseArgs
	return m
}

// Timing is how long a build took, and each of its steps.
type Timing struct {
	Seconds float64      `json:"seconds"`
	Steps   []StepTiming `json:"steps,omitempty"`
	// Warm means that it was given an earlier image to take steps from.
	Warm bool `json:"warm,omitempty"`
}

// Reused counts the steps that came from a cache, and all that could have.
func (t Timing) Reused() (reused, all int) {
	for _, step := range t.Steps {
		if step.Instruction != "FROM" {
			all++
		}
		if step.Reused {
			reused++
		}
	}
	return reused, all
}

// StepTiming names a step by its place alone, since its text may hold the value of an arg that the image does not show.
type StepTiming struct {
	Place       string  `json:"place"` // [STAGE] N/OF
	Instruction string  `json:"is"`
	Seconds     float64 `json:"seconds,omitempty"`
	Reused      bool    `json:"reused,omitempty"`
	// FromEnd is its entry in the image's history, in which the last is 1. A step of another stage has none.
	FromEnd int `json:"fromEnd,omitempty"`
}

// MayBeInherited reports whether later images may reuse this one's layers. An image of the first release did not
// say, so it counts if its commit determined it, or if it came from outside git, where no file is more private than
// another.
func (m Meta) MayBeInherited() bool {
	firstRelease := m.Project == ""
	return m.Inheritable || firstRelease && (m.FromCommit || m.Source == "")
}
