package checkout

import (
	"context"

	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// Trees opens the repository's objects. Outside git it knows no hash. The caller closes it.
func (c *Checkout) Trees(ctx context.Context) target.Trees {
	if c.Origin(ctx).Commit == "" {
		return trees{}
	}
	// A partial clone would ask its origin for each name that it lacks.
	repo := git.Repo{Dir: c.Git.Dir, Env: []string{"GIT_NO_LAZY_FETCH=1"}}
	objects, err := repo.Objects(ctx)
	if err != nil {
		return trees{}
	}
	return trees{objects}
}

type trees struct{ objects *git.Objects }

func (t trees) IsTree(hash string) (isTree, known bool) {
	if t.objects == nil {
		return false, false
	}
	tree, err := t.objects.RootTree(hash)
	return tree == hash, err == nil // A tree is its own tree.
}

func (t trees) Close() {
	if t.objects != nil {
		t.objects.Close()
	}
}
