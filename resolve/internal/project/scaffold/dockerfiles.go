package scaffold

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/project"
	"github.com/imgkey/imgkey/resolve/internal/project/scaffold/evidence"
)

// maxBuilds bounds the images of one Dockerfile. A larger matrix is better written as one by hand.
const maxBuilds = 12

// survey is a repository's Dockerfiles on their way to being images.
type survey struct {
	project *project.Project
	files   []string
	builds  []evidence.Build
	images  []*candidate
	notes   []string
}

// candidate is one build of a Dockerfile.
type candidate struct {
	*image
	tags     []string            // that the repository gives it; they may be partly unknown
	analysis *dockerctx.Analysis // nil if the Dockerfile cannot be read with these args
	lacking  []string            // the args whose values the repository computes
}

// describeDockerfiles returns the images of the Dockerfiles that no other tool's file builds.
func describeDockerfiles(ctx context.Context, p *project.Project, names []string) ([]*image, []string) {
	s := &survey{project: p, files: p.ListFiles(ctx)}
	adopted := p.AdoptedDockerfiles()
	dockerfiles := slices.DeleteFunc(p.DockerfilesAmong(s.files), func(file string) bool {
		return slices.Contains(adopted, file)
	})
	s.builds = evidence.Find(os.DirFS(p.Root), s.files, dockerfiles)
	for _, dockerfile := range dockerfiles {
		s.addImagesOf(dockerfile)
	}
	s.nameImages(names, len(adopted) > 0)

	var images []*image
	for _, c := range s.images {
		if c.Context == "" {
			s.guessContext(c)
		}
		s.linkParents(c)
		s.finish(c)
		images = append(images, c.image)
	}
	return images, s.notes
}

// say puts a sentence in the config beside an image, and in the report.
func (s *survey) say(c *candidate, format string, args ...any) {
	sentence := fmt.Sprintf(format, args...)
	c.comments = append(c.comments, sentence)
	s.notes = append(s.notes, c.name+": "+sentence)
}

// addImagesOf adds an image for each different build that the best evidence tells of, or else one.
func (s *survey) addImagesOf(dockerfile string) {
	var tags []string
	var own []*candidate
	best := evidence.Prose
	for _, build := range s.builds {
		if build.Dockerfile != dockerfile {
			continue
		}
		best = min(best, build.Kind)
		c := s.candidateOf(build)
		if i := slices.IndexFunc(own, c.isSameBuild); i >= 0 {
			own[i].tags = append(own[i].tags, c.tags...)
			own[i].Platforms = slices.Concat(own[i].Platforms, c.Platforms)
			continue
		}
		// Prose gives examples, so its first is enough.
		if build.Kind == best && (best != evidence.Prose || own == nil) {
			own = append(own, c)
		} else {
			tags = append(tags, build.Tags...)
		}
	}
	// A build whose values are all known tells more than one that cannot even be read.
	if slices.ContainsFunc(own, (*candidate).isReadable) {
		own = slices.DeleteFunc(own, func(c *candidate) bool { return !c.isReadable() })
	} else {
		own = own[:min(1, len(own))]
	}
	if own == nil {
		own = []*candidate{{image: &image{Dockerfile: dockerfile}}}
		s.analyze(own[0])
	}
	if len(own) == 1 {
		own[0].tags = append(own[0].tags, tags...)
	}
	if len(own) > maxBuilds {
		own[0].comments = append(own[0].comments, fmt.Sprintf("These are the first %d of %d builds.", maxBuilds, len(own)))
		own = own[:maxBuilds]
	}
	s.images = append(s.images, own...)
}

func (c *candidate) isReadable() bool {
	return c.analysis != nil
}

func (c *candidate) isSameBuild(other *candidate) bool {
	return c.Context == other.Context && c.Target == other.Target && maps.Equal(c.Args, other.Args)
}

// candidateOf keeps what is known of a build.
func (s *survey) candidateOf(build evidence.Build) *candidate {
	isUnknown := func(value string) bool { return !evidence.IsKnown(value) }
	c := &candidate{image: imageOf(build.Flags), tags: build.Tags}
	c.comments = []string{"As " + build.Where + " builds it."}
	c.Platforms = slices.DeleteFunc(slices.Clone(c.Platforms), isUnknown)
	c.Secrets = slices.DeleteFunc(slices.Clone(c.Secrets), isUnknown)
	c.SSH = slices.DeleteFunc(slices.Clone(c.SSH), isUnknown)
	maps.DeleteFunc(c.Contexts, func(name, value string) bool { return isUnknown(name + value) })
	for _, setting := range []*string{&c.Target, &c.Network, &c.ShmSize} {
		if isUnknown(*setting) {
			*setting = ""
		}
	}

	// The args in prose are examples, of use only where the Dockerfile has no defaults.
	c.Args = map[string]string{}
	s.analyze(c)
	if build.Kind == evidence.Prose && c.isReadable() {
		return c
	}
	content := s.read(c.Dockerfile)
	for _, name := range slices.Sorted(maps.Keys(build.Args)) {
		switch value := build.Args[name]; {
		case isUnknown(name) || !strings.Contains(string(content), name):
		case isUnknown(value):
			c.lacking = append(c.lacking, name)
		default:
			c.Args[name] = value
		}
	}
	s.analyze(c)
	return c
}

func (s *survey) read(file string) []byte {
	content, _ := os.ReadFile(s.project.OnDisk(file)) // Its key will say what is wrong with it.
	return content
}

func (s *survey) analyze(c *candidate) {
	contexts := map[string]dockerctx.ContextKind{}
	for name := range c.Contexts {
		contexts[name] = dockerctx.FilesContext
	}
	c.analysis, _ = dockerctx.Analyze(dockerctx.Options{ // Its key will say what is wrong with it.
		Dockerfile: s.read(c.Dockerfile),
		Platform:   project.DefaultPlatform,
		Target:     c.Target,
		Args:       c.Args,
		Contexts:   contexts,
	})
}

// finish makes a candidate fit for the config.
func (s *survey) finish(c *candidate) {
	if len(c.lacking) > 0 {
		s.say(c, "Its build also computes %s: add the values under args.", strings.Join(c.lacking, ", "))
	}
	for name, value := range c.Args {
		c.Args[name] = literal(value)
	}
	c.Platforms = slices.Compact(slices.Sorted(slices.Values(c.Platforms)))
	if c.Platforms == nil {
		c.Platforms = []string{project.DefaultPlatform}
	}
	asksForGit := c.isReadable() && slices.ContainsFunc(c.analysis.Paths(""), func(name string) bool {
		return strings.HasPrefix(name+"/", ".git/")
	})
	if c.Context == "." && !asksForGit {
		c.Exclude = []string{".git"} // It differs between any two clones.
	}
}
