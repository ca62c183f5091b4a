package target

import (
	"errors"

	"github.com/imgkey/imgkey/cache"
)

// Registries are those in which a project's images may be, in the order in which they are asked: its own, and then
// those that it only reads.
type Registries []string

// In returns the same target in another registry.
func (t Target) In(registry string) Target {
	t.Ref.Repo = registry + "/" + t.Name
	t.Whole.Repo = t.Ref.Repo
	return t
}

// Repos returns the repository of an image's name in each.
func (r Registries) Repos(name string) []string {
	var repos []string
	for _, registry := range r {
		repos = append(repos, registry+"/"+name)
	}
	return repos
}

// First asks each choice in turn, and returns the first answer that is not cache.ErrNotFound. So a registry that
// fails is never passed over for the next.
func First[Choice, Answer any](choices []Choice, ask func(Choice) (Answer, error)) (Answer, error) {
	for _, choice := range choices {
		answer, err := ask(choice)
		if !errors.Is(err, cache.ErrNotFound) {
			return answer, err
		}
	}
	var none Answer
	return none, cache.ErrNotFound
}
