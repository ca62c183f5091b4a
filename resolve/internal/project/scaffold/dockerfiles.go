package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// pointTo returns a config that names the files of other tools that imgkey has found, or nil.
func pointTo(p *project.Project) (text []byte) {
	byKey := map[string][]string{}
	for _, file := range p.Found() {
		switch name := path.Base(file); {
		case strings.Contains(name, "devcontainer"):
			byKey["devcontainer"] = append(byKey["devcontainer"], file)
		case strings.Contains(name, "compose"):
			byKey["compose"] = append(byKey["compose"], file)
		case strings.Contains(name, "bake"):
			byKey["bake"] = append(byKey["bake"], file)
		}
	}
	if len(byKey) == 0 {
		return nil
	}
	text = []byte(registryHint)
	if p.Registry != "" {
		text = []byte("registry: " + p.Registry + "\n")
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		text = fmt.Appendf(text, "%s: [%s]\n", key, strings.Join(byKey[key], ", "))
	}
	return text
}

// findDockerfiles returns the first of the usual folders that has any, and those.
func findDockerfiles(p *project.Project) (folder string, found []string, err error) {
	for _, folder := range []string{project.DefaultContext, ".", "docker", "dockerfiles", "ci/docker", "images"} {
		if folder == "." && p.Has("Dockerfile") {
			return folder, []string{"Dockerfile"}, nil
		}
		if folder != "." && p.Has(folder) {
			if found, err = p.Dockerfiles(folder); found != nil || err != nil {
				return folder, found, err
			}
		}
	}
	return "", nil, fault.Invalid("%s has no Dockerfile and no %s/build.sh to describe: start from `imgkey init --recipe ci-image`", p.Root, project.DefaultContext)
}

func describeDockerfiles(p *project.Project, names []string) (images []*image, notes []string, err error) {
	folder, found, err := findDockerfiles(p)
	bases := map[*image][]string{}
	for i, file := range found {
		name := "ci"
		if i < len(names) {
			name = names[i]
		} else if len(found) > 1 {
			name = strings.Join(append([]string{"ci"}, wordsOf(strings.TrimPrefix(file, folder))...), "-")
		}
		for n, plain := 2, name; slices.ContainsFunc(images, func(other *image) bool { return other.name == name }); n++ {
			name = plain + "-" + strconv.Itoa(n)
		}
		described := &image{name: name, Context: folder, Dockerfile: file, Platforms: []string{project.DefaultPlatform}}
		content, _ := os.ReadFile(p.OnDisk(file)) // Its key will say what is wrong with it.
		if analysis, err := dockerctx.Analyze(dockerctx.Options{Dockerfile: content, Platform: project.DefaultPlatform}); err == nil {
			bases[described], described.Context = analysis.Bases, contextFor(p, analysis, folder, path.Dir(file), ".")
		}
		if images = append(images, described); described.Context == "." {
			described.Exclude = []string{".git"} // It differs between any two clones.
		}
	}
	for _, child := range images {
		for _, base := range bases[child] {
			i := slices.IndexFunc(images, func(other *image) bool {
				return other != child && isCalled(base, strings.TrimPrefix(other.Dockerfile, folder), bases[other])
			})
			if i < 0 {
				continue
			}
			if child.Contexts == nil {
				child.Contexts = map[string]string{}
			}
			child.Contexts[base] = "image:" + images[i].name
			notes = append(notes, fmt.Sprintf("%s: FROM %s is taken to mean %s; check that", child.name, base, images[i].Dockerfile))
		}
	}
	return images, notes, err
}

// contextFor returns the first of the folders that has all that a build reads, or else the first.
func contextFor(p *project.Project, analysis *dockerctx.Analysis, folders ...string) string {
	for _, folder := range folders {
		if _, err := analysis.Select(dockerctx.Context{Tree: dockerctx.WorkTree(p.OnDisk(folder))}); err == nil {
			return folder
		}
	}
	return folders[0]
}

// isCalled reports whether a base seems to be what a Dockerfile builds, as acme/base, acme-base and acme:base are for
// base/Dockerfile. A base that this Dockerfile has too, as ubuntu/Dockerfile has ubuntu, is someone else's.
func isCalled(base, file string, itsBases []string) bool {
	ref, own := cache.ParseRef(base), "-"+strings.Join(wordsOf(file), "-")
	if own == "-" || ref.IsDigest() || slices.ContainsFunc(itsBases, func(other string) bool {
		return other == base || ref.Tag != own[1:] && cache.ParseRef(other).Repo == ref.Repo
	}) {
		return false
	}
	return strings.HasSuffix("-"+strings.Join(wordsOf(ref.Repo), "-"), own) && cmp.Or(ref.Tag, "latest") == "latest" || "-"+ref.Tag == own
}

// wordsOf makes ubuntu and 24 of /ubuntu-24/Dockerfile.
func wordsOf(file string) []string {
	return regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ReplaceAll(strings.ToLower(file), "dockerfile", ""), -1)
}
