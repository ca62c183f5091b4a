package flowtest

import (
	"context"
	"errors"
	"time"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Project is a project's answers to a publisher. It has no git.
type Project struct {
	From     target.Origin
	Mainline bool
	Tags     []string
}

// Origin implements publish.Project.
func (p Project) Origin(context.Context) target.Origin { return p.From }

// OnMainline implements publish.Project.
func (p Project) OnMainline(context.Context) bool { return p.Mainline }

// Meta implements publish.Project.
func (p Project) Meta(_ context.Context, t target.Target) (cache.Meta, error) {
	meta := p.From.Meta()
	meta.Key = t.Key
	meta.Inheritable = true
	meta.Published = time.Now()
	return meta, nil
}

// Aliases implements publish.Project.
func (p Project) Aliases(context.Context, target.Target) ([]string, error) { return p.Tags, nil }

// Annotations implements publish.Project.
func (Project) Annotations(context.Context, target.Target) (map[string]string, error) {
	return nil, nil
}

// SideBranch implements publish.Project.
func (Project) SideBranch(context.Context) string { return "" }

var errNoGit = errors.New("this checkout has no git")

// TreeHash implements publish.Project.
func (Project) TreeHash(context.Context, target.Target) (string, error) { return "", errNoGit }

// EditedInFolder implements publish.Project.
func (Project) EditedInFolder(context.Context, target.Target) ([]string, error) { return nil, errNoGit }

// MainlineHasOtherKey implements publish.Project.
func (Project) MainlineHasOtherKey(context.Context, target.Target) bool { return false }

// Trees implements publish.Project.
func (Project) Trees(context.Context) target.Trees { return Trees{} }

// Trees says of each hash that it knows whether it is a tree's.
type Trees map[string]bool

// IsTree implements target.Trees.
func (t Trees) IsTree(hash string) (isTree, known bool) {
	isTree, known = t[hash]
	return isTree, known
}

// Close implements target.Trees.
func (Trees) Close() {}
