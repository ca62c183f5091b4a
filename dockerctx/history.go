package dockerctx

import (
	"context"
	"sync"

	"github.com/imgkey/imgkey/internal/git"
)

// History reads the commits of one git repository without checking them out.
type History struct {
	objects *git.Objects

	// The methods of a Tree take no context, so these hold the one given to OpenHistory.
	convertsLineEnds func() bool
	newConverter     func(commit string) (*git.Converter, error)
}

// OpenHistory opens the repository that holds dir. The context bounds all later reads. The caller closes it.
func OpenHistory(ctx context.Context, dir string) (*History, error) {
	repo := git.Repo{Dir: dir}
	objects, err := repo.Objects(ctx)
	if err != nil {
		return nil, err
	}
	return &History{
		objects:          objects,
		convertsLineEnds: sync.OnceValue(func() bool { return repo.ConvertsLineEnds(ctx) }),
		newConverter:     func(commit string) (*git.Converter, error) { return repo.Converter(ctx, commit) },
	}, nil
}

// Close ends the git process behind the history.
func (h *History) Close() {
	h.objects.Close()
}

// Commit returns the tree of the commit with this id. The caller closes it.
func (h *History) Commit(id string) (*Commit, error) {
	rootID, err := h.objects.RootTree(id)
	if err != nil {
		return nil, err
	}
	return &Commit{history: h, id: id, rootID: rootID, answers: map[query]answer{}}, nil
}
