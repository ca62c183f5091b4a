package scaffold

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxSuffix bounds the part of a name that tells the builds of one Dockerfile apart.
const maxSuffix = 40

// nameImages takes the user's names first. A lone image is ci, and others are named after their paths.
func (s *survey) nameImages(given []string, besideOthers bool) {
	var taken []string
	if besideOthers {
		taken = s.project.Names()
	}
	for i, c := range s.images {
		name := "ci"
		if i < len(given) {
			name = given[i]
		} else if len(s.images) > 1 || besideOthers {
			name = strings.Join(slices.Concat([]string{"ci"}, s.shortestName(c.Dockerfile), s.distinction(c)), "-")
		}
		c.name = name
		for n := 2; slices.Contains(taken, c.name); n++ {
			c.name = name + "-" + strconv.Itoa(n)
		}
		taken = append(taken, c.name)
	}
}

// shortestName returns the words of as little of a Dockerfile's path as tells it from the others.
func (s *survey) shortestName(dockerfile string) []string {
	end := func(file string, parts int) []string {
		all := strings.Split(file, "/")
		return wordsOfDockerfile(strings.Join(all[max(0, len(all)-parts):], "/"))
	}
	for parts := 1; parts <= strings.Count(dockerfile, "/"); parts++ {
		words := end(dockerfile, parts)
		isShared := slices.ContainsFunc(s.images, func(other *candidate) bool {
			return other.Dockerfile != dockerfile && slices.Equal(end(other.Dockerfile, parts), words)
		})
		if len(words) > 0 && !isShared {
			return words
		}
	}
	return wordsOfDockerfile(dockerfile)
}

// distinction returns the words that tell a build from the others of its Dockerfile, if they are few.
func (s *survey) distinction(c *candidate) []string {
	differs := func(setting func(*candidate) string) bool {
		return slices.ContainsFunc(s.images, func(other *candidate) bool {
			return other.Dockerfile == c.Dockerfile && setting(other) != setting(c)
		})
	}
	var words []string
	if differs(func(c *candidate) string { return c.Target }) {
		words = wordsOf(c.Target)
	}
	for _, arg := range slices.Sorted(maps.Keys(c.Args)) {
		if differs(func(c *candidate) string { return c.Args[arg] }) {
			words = append(words, wordsOf(c.Args[arg])...)
		}
	}
	if len(strings.Join(words, "-")) > maxSuffix {
		return nil
	}
	return words
}

// wordsOfDockerfile makes ubuntu and 24 of docker/ubuntu-24/Dockerfile.
func wordsOfDockerfile(file string) []string {
	parts := strings.Split(strings.ToLower(file), "/")
	for len(parts) > 1 && slices.Contains(plumbingFolders, parts[0]) {
		parts = parts[1:]
	}
	words := wordsOf(strings.NewReplacer("dockerfile", "", "containerfile", "").Replace(strings.Join(parts, "/")))
	if len(words) > 0 && words[0] == "ci" {
		return words[1:]
	}
	return words
}

func wordsOf(text string) []string {
	return regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(text), -1)
}
