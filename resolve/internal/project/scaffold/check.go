package scaffold

import (
	"context"
	"fmt"
	"regexp"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// load reads a config before it is written.
func (d draft) load(p *project.Project) (*project.Project, error) {
	written, err := p.WithConfig(d.render())
	if err != nil {
		return nil, fault.Invalid("nothing is written, since the config would be refused: %w", err)
	}
	return written, nil
}

// setAsideRefused makes a comment of each image that would have no key, and returns a note on each.
func (d draft) setAsideRefused(ctx context.Context, p *project.Project) ([]string, error) {
	written, err := d.load(p)
	if err != nil {
		return nil, err
	}
	var notes []string
	for _, image := range d.images {
		// A child of an image that is refused is refused for the same cause.
		_, refusal := written.Targets(ctx, image.name)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if refusal == nil {
			continue
		}
		cause := regexp.MustCompile(`^imgkey\.yaml:\d+: `).ReplaceAllString(refusal.Error(), "")
		image.unfinished = true
		image.comments = append(image.comments, "To use it, remove the # below and mend this: "+cause)
		image.leaveBlanks(cause)
		notes = append(notes, fmt.Sprintf("%s is written as a comment, since it has no key yet: %s", image.name, cause))
	}
	return notes, nil
}

// leaveBlanks adds each arg that a refusal names, with no value.
func (i *image) leaveBlanks(refusal string) {
	for _, match := range regexp.MustCompile(`\$\{?(\w+)`).FindAllStringSubmatch(refusal, -1) {
		if i.Args == nil {
			i.Args = map[string]string{}
		}
		if i.Args[match[1]] == "" {
			i.Args[match[1]] = "FILL-IN"
		}
	}
}
