package scaffold

import (
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// plumbingFolders are where a repository keeps the means to build its sources, and not the sources.
var plumbingFolders = strings.Fields("docker .docker dockerfiles container containers images ci .ci .github " +
	".devcontainer build hack deploy packaging scripts tools")

// guessContext is for a Dockerfile that nothing in the repository builds. It goes by the paths that its steps copy.
func (s *survey) guessContext(c *candidate) {
	folders := s.possibleContexts(c.Dockerfile)
	c.Context = folders[0]
	if !c.isReadable() {
		return
	}
	paths := c.analysis.Paths("")
	if len(paths) == 0 {
		return // Any folder will do.
	}
	if slices.Contains(paths, ".") {
		// The whole of any folder exists, so put first those that look like sources.
		slices.SortStableFunc(folders, func(a, b string) int { return s.sourcesRank(a) - s.sourcesRank(b) })
	}

	for _, folder := range folders {
		if len(s.lackingIn(folder, c.analysis)) == 0 {
			c.Context = folder
			if len(folders) > 1 {
				s.say(c, "The context is a guess: no build of %s was found, and %s has what it copies.",
					c.Dockerfile, nameOfFolder(folder))
			}
			return
		}
	}
	s.gatherContext(c, folders)
}

func nameOfFolder(folder string) string {
	if folder == "." {
		return "the root"
	}
	return folder
}

// possibleContexts returns the Dockerfile's folder and those above it, and then the contexts of other builds.
func (s *survey) possibleContexts(dockerfile string) []string {
	var folders []string
	if strings.HasPrefix(dockerfile, project.DefaultContext+"/") {
		folders = []string{project.DefaultContext}
	}
	for folder := dockerfile; folder != "."; {
		folder = path.Dir(folder)
		folders = append(folders, folder)
	}
	for _, build := range s.builds {
		if !slices.Contains(folders, build.Context) {
			folders = append(folders, build.Context)
		}
	}
	return folders
}

// sourcesRank is 0 for a folder that seems to hold sources, and else 1.
func (s *survey) sourcesRank(folder string) int {
	if folder == "." || folder == project.DefaultContext {
		return 0
	}
	below := slices.DeleteFunc(slices.Clone(s.files), func(file string) bool {
		isBeside := strings.HasSuffix(file, ".md") || strings.HasSuffix(file, ".dockerignore")
		return isBeside || !strings.HasPrefix(file, folder+"/")
	})
	hasSources := len(below) > len(s.project.DockerfilesAmong(below))
	if hasSources && !slices.Contains(plumbingFolders, path.Base(folder)) {
		return 0
	}
	return 1
}

// lackingIn returns the paths that a build copies, and that a folder lacks. A pattern must match something.
func (s *survey) lackingIn(folder string, analysis *dockerctx.Analysis) []string {
	tree := dockerctx.WorkTree(s.project.OnDisk(folder))
	return slices.DeleteFunc(analysis.Paths(""), func(pattern string) bool {
		matches, _ := dockerctx.GlobSource(tree, pattern) // What cannot be read is lacking.
		return len(matches) > 0 && s.project.Has(path.Join(folder, matches[0]))
	})
}

// gatherContext takes the folder that lacks least, and includes the rest from the others.
func (s *survey) gatherContext(c *candidate, folders []string) {
	c.Context = slices.MinFunc(folders, func(a, b string) int {
		return len(s.lackingIn(a, c.analysis)) - len(s.lackingIn(b, c.analysis))
	})
	for _, name := range s.lackingIn(c.Context, c.analysis) {
		i := slices.IndexFunc(folders, func(folder string) bool { return s.project.Has(path.Join(folder, name)) })
		if i >= 0 {
			c.Include = append(c.Include, include{From: path.Join(folders[i], name), To: name})
		}
	}
	s.say(c, "The context is a guess: no build of %s was found, and no one folder has all that it copies.", c.Dockerfile)
}
