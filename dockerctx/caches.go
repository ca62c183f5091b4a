package dockerctx

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// Caches is what a build leaves in its builder beside its image, and a later build could use.
type Caches struct {
	// Stages holds the earlier stages that run something and have a name, less those that another is built on.
	Stages []Stage
	Mounts []CacheMount
}

// Stage is a stage of a build.
type Stage struct {
	Name  string
	Base  string  // the image or named context at its root, or empty for scratch
	Build Options // what makes just this stage
}

// CacheMount is the folder of a RUN --mount=type=cache.
type CacheMount struct {
	ID      string
	Options string // its sharing, owner and mode, as the flag takes them after a comma
	Shared  bool   // others may use it while a step does
	// Base is the image or named context at the root of a stage that mounts it, and Platform that stage's --platform.
	Base, Platform string
	// Steps holds, for each step that mounts it, the build that ends with that step.
	Steps []Options
}

// mountUse is one step's cache mount.
type mountUse struct {
	stage *stage
	step  step
	mount *instructions.Mount
}

// FindCaches analyses a build for its caches.
func FindCaches(options Options) (Caches, error) {
	a, target, err := analyze(options)
	if err != nil {
		return Caches{}, err
	}
	var caches Caches
	for _, s := range a.file.stages {
		isParent := slices.ContainsFunc(a.file.stages, func(other *stage) bool { return other.parent == s })
		if s.reached && s != target && !isParent && s.runs() > 0 && a.file.stageNamed(s.Name) == s {
			alone := options
			alone.Target = s.Name
			caches.Stages = append(caches.Stages, Stage{Name: s.Name, Base: s.outsideBase(), Build: alone})
		}
	}
	for _, use := range a.cacheMounts {
		caches.add(use, options)
	}
	return caches, nil
}

func (c *Caches) add(use mountUse, options Options) {
	m := use.mount
	id := cmp.Or(m.CacheID, path.Clean(m.Target))
	if strings.ContainsAny(id, unknown+lexerSpecials+", \t\n") {
		return
	}
	mount := CacheMount{
		ID:      id,
		Options: ",sharing=" + string(cmp.Or(m.CacheSharing, instructions.MountSharingShared)),
		Shared:  m.CacheSharing == "" || m.CacheSharing == instructions.MountSharingShared,
	}
	if m.UID != nil {
		mount.Options += fmt.Sprintf(",uid=%d", *m.UID)
	}
	if m.GID != nil {
		mount.Options += fmt.Sprintf(",gid=%d", *m.GID)
	}
	if m.Mode != nil {
		mount.Options += fmt.Sprintf(",mode=%o", *m.Mode)
	}
	i := slices.IndexFunc(c.Mounts, func(known CacheMount) bool { return known.ID == id })
	if i < 0 {
		i = len(c.Mounts)
		c.Mounts = append(c.Mounts, mount)
	}
	known := &c.Mounts[i]
	known.Shared = known.Shared && mount.Shared
	if known.Base == "" {
		known.Base = use.stage.outsideBase()
		known.Platform = use.stage.root().Platform
	}
	lines := bytes.SplitAfter(options.Dockerfile, []byte("\n"))
	options.Dockerfile = bytes.Join(lines[:min(len(lines), max(use.step.node.EndLine, use.step.line()))], nil)
	options.Target = ""
	known.Steps = append(known.Steps, options)
}

// outsideBase returns nothing for a stage on scratch, or on what only the builder knows.
func (s *stage) outsideBase() string {
	if base := s.root().base; base != scratch && !strings.Contains(base, "$") {
		return base
	}
	return ""
}

// StageName is a stage's own name, if it has one, and its position in the file.
type StageName struct {
	Name  string
	Index int
}

// Is reports whether a builder's log means this stage. The log gives the only stage no name.
func (n StageName) Is(logged string) bool {
	return logged == "" || logged == n.Name || logged == "stage-"+strconv.Itoa(n.Index)
}

// chain returns the stages that s is built on, and then s.
func (s *stage) chain() []StageName {
	if s == nil {
		return nil
	}
	return append(s.parent.chain(), StageName{Name: s.Name, Index: s.index})
}

// runs counts the RUN steps of a stage, and of those that it is built on.
func (s *stage) runs() int {
	n := 0
	for ; s != nil; s = s.parent {
		for _, current := range s.steps {
			if strings.EqualFold(current.node.Value, "run") {
				n++
			}
		}
	}
	return n
}
