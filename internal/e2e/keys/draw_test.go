//go:build testbed

package keys_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// drawn is a random build. Its names come from a few, so that paths, patterns and rules often meet.
type drawn struct {
	random *rand.Rand
	files  files
	args   map[string]string
}

var (
	fixedFiles    = []string{"a.txt", "b.md", "d/a.txt", "d/e/b.md"}
	optionalFiles = []string{"c.txt", ".dot", "d/b.md", "d/c d", "d/e/a.txt", "d/e/f/g.txt", "dd/a.txt", "h/b.md"}
	links         = files{"to-a": "-> a.txt", "to-e": "-> d/e", "d/up": "-> ../b.md", "d/e/abs": "-> /a.txt"}
)

func (d drawn) one(choices ...string) string { return choices[d.random.IntN(len(choices))] }

func (d drawn) content() string { return d.one("", "", "#!") + fmt.Sprint(d.random.IntN(1000)) }

func (d drawn) ignoreRule() string {
	return d.one("c.txt", "**/g.txt", "d/e/f", "h", "d*/b.md", "d/e\n!d/e/b.md", "d/*\n!d/e\n!d/a.txt", "**/c*", "!d/b.md", "dd/**", "Dockerfile", ".*", "h\n!**/b.md") + "\n"
}

func (d drawn) source() string {
	return d.one("a.txt", "./b.md", "/d/a.txt", "d", "d/", "d/e", ".", "../d/e/.", "*.txt", "d*", "d/*", "*/a.txt", "d/?/*.md", "[ab].*", "none*", "none/*", "h/*",
		"to-a", "to-e", "to-*", "to-e/b.md", "d/up", "d/e/abs", "$P", "${Q:-b.md}", "d/${R}")
}

func (d drawn) plainStep() string {
	switch d.random.IntN(8) {
	case 0:
		return d.one("ARG Q", "ARG Q=d/e", "ARG R=e", "ARG G", "ENV P=d/e", "ENV R=a.txt Q=$P", "ARG P=b.md")
	case 1:
		return d.one(`ENV V="$P $G"`, "LABEL l=$Q m=1", "ENV PATH=/x:$PATH")
	case 2:
		return "COPY " + d.source() + " " + d.source() + " " + d.one("/m/", "n/")
	}
	return "COPY " + d.source() + " " + d.one("/", ".", "/o/", "/o/", "p/q/", "/r", "/s/t", "o/.")
}

func (d drawn) step(stage int, hasShell bool) string {
	to := fmt.Sprintf(" /x%d/", d.random.IntN(100))
	switch n := d.random.IntN(12); {
	case n == 0:
		return "COPY --exclude=" + d.one("*.md", "**/*.txt", "e", "e/f", "a.txt") + " " + d.source() + to
	case n == 1:
		return "COPY --parents " + d.one(d.source(), "d/./e", "**/a.txt", "d/./**/*.md") + to
	case n == 2:
		return d.one("ADD ", "COPY --link ", "COPY --chmod=600 ", "ONBUILD COPY ") + d.source() + to
	case n == 3:
		return d.one("COPY <<END"+to+"t\n# $P\nEND", "WORKDIR /w", "CMD [\"$P\"]")
	case n < 6 && stage > 0:
		return fmt.Sprintf("COPY --from=%s%d %s", d.one("", "s"), d.random.IntN(stage), "/"+to)
	case n < 8 && hasShell:
		return "RUN --mount=target=/mnt" + d.one("", ",source=d", ",source=to-e", ",source=$P") + " cp -a /mnt" + strings.TrimSuffix(to, "/") + "; echo $Q $G >/v"
	}
	return d.plainStep()
}

// draw makes a plain bundle of files for every third seed, and otherwise up to three stages.
func draw(seed uint64, base string) drawn {
	d := drawn{random: rand.New(rand.NewPCG(seed, 0)), files: maps.Clone(links), args: map[string]string{}}
	for _, name := range slices.Concat(fixedFiles, optionalFiles) {
		if slices.Contains(fixedFiles, name) || d.random.IntN(3) > 0 {
			d.files[name] = d.content()
		}
	}
	d.files[d.one("d/empty/", "empty/")] = ""
	for range d.random.IntN(3) {
		d.files[".dockerignore"] += d.ignoreRule()
	}
	d.args[d.one("P", "Q", "G", "UNUSED")] = d.one("a.txt", "d/e")
	lines := []string{"ARG G=global"}
	stages, bundle := 1+d.random.IntN(3), seed%3 == 0
	for stage := 0; stage < stages && (stage == 0 || !bundle); stage++ {
		from := "scratch"
		if !bundle {
			from = d.one("scratch", base)
		}
		if stage > 0 && d.random.IntN(2) == 0 {
			from = fmt.Sprint("s", d.random.IntN(stage))
		}
		lines = append(lines, fmt.Sprintf("FROM %s AS s%d", from, stage), "ARG P=a.txt")
		for range 1 + d.random.IntN(4) {
			if bundle {
				lines = append(lines, d.plainStep())
			} else {
				lines = append(lines, d.step(stage, from == base))
			}
		}
	}
	d.files["Dockerfile"] = strings.Join(lines, "\n") + "\n"
	return d
}

func (d drawn) edit() drawn {
	d.files, d.args = maps.Clone(d.files), maps.Clone(d.args)
	switch d.random.IntN(8) {
	case 0:
		delete(d.files, d.one(optionalFiles...))
	case 1:
		d.files[".dockerignore"] += d.ignoreRule()
	case 2:
		d.args[d.one("P", "Q", "R", "G")] = d.one("a.txt", "d", "")
	case 3:
		lines := strings.Split(d.files["Dockerfile"], "\n")
		d.files["Dockerfile"] = strings.Join(slices.Insert(lines, 2+d.random.IntN(len(lines)-2), d.one("# remark", d.plainStep())), "\n")
	case 4:
		d.files[d.one("to-a", "d/e/abs", "none/link")] = d.one("-> /b.md", "-> /d/a.txt")
	default:
		d.files[d.one(slices.Concat(fixedFiles, optionalFiles)...)] = d.content()
	}
	return d
}

func (d drawn) flags() (flags []string) {
	for name, value := range d.args {
		flags = append(flags, "--build-arg", name+"="+value)
	}
	return flags
}

func (d drawn) String() string {
	return fmt.Sprintf("%signoring %q, args %v, files %q", d.files["Dockerfile"], d.files[".dockerignore"], d.args, slices.Sorted(maps.Keys(d.files)))
}
