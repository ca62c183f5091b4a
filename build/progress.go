package build

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Step is what a builder has said of one instruction.
type Step struct {
	Place       string // as BuildKit has it, such as "toolchain 2/5"
	Instruction string // its first word
	Took        time.Duration
	Reused      bool
}

// progress reads the steps from a builder's plain log.
type progress struct {
	partial []byte
	steps   []Step
	byID    map[string]int // of BuildKit's vertex, an index of steps
	// failedRun means that a command of the Dockerfile has failed, as opposed to the builder.
	failedRun bool
	last      []byte // the end of the log
}

const (
	longestLine = 1024
	logEndSize  = 16 << 10
)

var patterns = sync.OnceValue(func() (p struct{ start, end, podmanStart, runFailed *regexp.Regexp }) {
	p.start = regexp.MustCompile(`^#(\d+) \[(?:\w+/\S+ )?((?:\S+ +)? *\d+/\d+)\] (?:ONBUILD )?([A-Za-z]+)`)
	p.end = regexp.MustCompile(`^#(\d+) (CACHED|DONE ([\d.]+)s|extracting |sha256:)`)
	p.podmanStart = regexp.MustCompile(`^(?:\[\d+/\d+\] )?STEP (\d+/\d+): ([A-Za-z]+)`)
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
		p.begin(match[1], match[2], match[3])
	} else if match := patterns().podmanStart.FindStringSubmatch(line); match != nil {
		p.begin(strconv.Itoa(len(p.steps)), match[1], match[2])
	} else if match := patterns().end.FindStringSubmatch(line); match != nil {
		p.end(match[1], match[3])
	} else if bytes.HasPrefix(p.partial, []byte("--> Using cache")) {
		p.end(strconv.Itoa(len(p.steps)-1), "")
	}
	p.failedRun = p.failedRun || patterns().runFailed.MatchString(line)
}

// begin may be called again for a step, since BuildKit repeats its name whenever it returns to it.
func (p *progress) begin(id, place, instruction string) {
	if _, known := p.byID[id]; known {
		return
	}
	if p.byID == nil {
		p.byID = map[string]int{}
	}
	p.byID[id] = len(p.steps)
	p.steps = append(p.steps, Step{
		Place:       string(bytes.Join(bytes.Fields([]byte(place)), []byte(" "))),
		Instruction: string(bytes.ToUpper([]byte(instruction))),
	})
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
