package build

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Step is what a builder has said of one instruction.
type Step struct {
	Stage       string // as BuildKit names it, which for the only stage is nothing
	Number, Of  int    // within the stage
	Instruction string // its first word
	Took        time.Duration
	Reused      bool
	Trigger     bool // an ONBUILD of its base
}

// Place returns a name such as "toolchain 2/5".
func (s Step) Place() string {
	return strings.TrimSpace(fmt.Sprintf("%s %d/%d", s.Stage, s.Number, s.Of))
}

// progress reads the steps from a builder's plain log.
type progress struct {
	partial []byte
	steps   []Step
	byID    map[string]int // of BuildKit's vertex, an index of steps
	// podmanBegan is when the latest step began, if the builder is Podman, which prints no times.
	podmanBegan time.Time
	// failedRun means that a command of the Dockerfile has failed, as opposed to the builder.
	failedRun bool
	last      []byte // the end of the log
}

const (
	longestLine = 1024
	logEndSize  = 16 << 10
)

var patterns = sync.OnceValue(func() (p struct{ start, end, podmanStart, runFailed *regexp.Regexp }) {
	p.start = regexp.MustCompile(`^#(\d+) \[(?:\w+/\S+ )?(?:(\S+) +)? *(\d+)/(\d+)\] (ONBUILD )?([A-Za-z]+)`)
	p.end = regexp.MustCompile(`^#(\d+) (CACHED|DONE ([\d.]+)s|extracting |sha256:)`)
	p.podmanStart = regexp.MustCompile(`^(?:\[(\d+)/\d+\] )?STEP (\d+)/(\d+): ([A-Za-z]+)`)
	p.runFailed = regexp.MustCompile(`^#\d+ ERROR: .*(did not complete successfully|executor failed running)`)
	return p
})

func (p *progress) Write(data []byte) (int, error) {
	p.last = append(p.last[max(0, len(p.last)-logEndSize):], data...)
	for piece := range bytes.Lines(data) {
		p.partial = append(p.partial, piece...)
		if excess := len(p.partial) - 2*longestLine; excess > 0 { // Only a line's start and its end say anything.
			p.partial = slices.Delete(p.partial, longestLine, longestLine+excess)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			p.read(string(p.partial))
			p.partial = p.partial[:0]
		}
	}
	return len(data), nil
}

func (p *progress) read(line string) {
	if match := patterns().start.FindStringSubmatch(line); match != nil {
		step := newStep(match[2], match[3], match[4], match[6])
		step.Trigger = match[5] != ""
		p.begin(match[1], step)
	} else if match := patterns().podmanStart.FindStringSubmatch(line); match != nil {
		p.beginPodman(newStep(podmanStage(match[1]), match[2], match[3], match[4]))
	} else if match := patterns().end.FindStringSubmatch(line); match != nil {
		p.end(match[1], match[3])
	} else if bytes.HasPrefix(p.partial, []byte("--> Using cache")) {
		p.end(strconv.Itoa(len(p.steps)-1), "")
	} else if bytes.HasPrefix(p.partial, []byte("--> ")) && !p.podmanBegan.IsZero() {
		p.steps[len(p.steps)-1].Took = time.Since(p.podmanBegan)
	}
	p.failedRun = p.failedRun || patterns().runFailed.MatchString(line)
}

// newStep takes numbers that a pattern has matched.
func newStep(stage, number, of, instruction string) Step {
	step := Step{Stage: stage, Instruction: strings.ToUpper(instruction)}
	step.Number, _ = strconv.Atoi(number)
	step.Of, _ = strconv.Atoi(of)
	return step
}

// podmanStage gives a stage that Podman counts from 1 the name that BuildKit has for it.
func podmanStage(number string) string {
	n, err := strconv.Atoi(number)
	if err != nil {
		return ""
	}
	return "stage-" + strconv.Itoa(n-1)
}

func (p *progress) beginPodman(step Step) {
	p.podmanBegan = time.Now()
	p.begin(strconv.Itoa(len(p.steps)), step)
}

// begin may be called again for a step, since BuildKit repeats its name whenever it returns to it.
func (p *progress) begin(id string, step Step) {
	if _, known := p.byID[id]; known {
		return
	}
	if p.byID == nil {
		p.byID = map[string]int{}
	}
	p.byID[id] = len(p.steps)
	p.steps = append(p.steps, step)
}

// end takes the seconds that a step took, or nothing for one that was found in a cache.
func (p *progress) end(id, seconds string) {
	i, known := p.byID[id]
	if !known {
		return
	}
	if seconds == "" {
		p.steps[i].Reused = p.steps[i].Instruction != "FROM"
		return
	}
	p.steps[i].Took, _ = time.ParseDuration(seconds + "s") // The pattern has matched a number.
}

// cause returns the first line that a step has printed, or else the log's last line.
func (p *progress) cause() string {
	if said := regexp.MustCompile(`(?m)^#\d+ \d+\.\d+ (.+)$`).FindSubmatch(p.last); said != nil {
		return string(said[1])
	}
	log := bytes.TrimSpace(p.last)
	return string(log[bytes.LastIndexByte(log, '\n')+1:])
}

// blamesPush looks at the log, since buildx's exit code does not tell what failed.
func (p *progress) blamesPush(repo string) bool {
	return bytes.Contains(p.last, []byte("failed to push "+repo))
}
