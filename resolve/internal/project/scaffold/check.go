package scaffold

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project"
)

// load reads a config before it is written.
func (d *draft) load(p *project.Project) (*project.Project, error) {
	written, err := p.WithConfig(d.render())
	if err != nil {
		return nil, fault.Invalid("nothing is written, since the config would be refused: %w", err)
	}
	return written, nil
}

// setAsideRefused takes out of the config each image that would have no key, and returns a note on each.
func (d *draft) setAsideRefused(ctx context.Context, p *project.Project) ([]string, error) {
	written, err := d.load(p)
	if err != nil {
		return nil, err
	}
	if _, err := written.IDs(); err != nil {
		return nil, fault.Invalid("nothing is written, since the config would be refused: %w", err)
	}
	var notes []string
	for _, name := range written.Names() {
		// A child of an image that is refused is refused for the same cause.
		_, refusal := written.Targets(ctx, name)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if refusal != nil {
			cause := regexp.MustCompile(`^imgkey\.yaml:\d+: `).ReplaceAllString(refusal.Error(), "")
			notes = append(notes, d.setAside(name, strings.ReplaceAll(cause, p.Root+"/", "")))
		}
	}
	return notes, nil
}

func (d *draft) setAside(name, cause string) (note string) {
	i := slices.IndexFunc(d.images, func(own *image) bool { return own.name == name })
	if i < 0 {
		d.skipped = append(d.skipped, skipped{name: name, why: cause})
		return fmt.Sprintf("%s is skipped, since it has no key: %s", name, cause)
	}
	image := d.images[i]
	image.unfinished = true
	image.comments = append(image.comments, "To use it, remove the # below and mend this: "+cause)
	if strings.HasPrefix(cause, image.Dockerfile+":") {
		image.leaveBlanks(cause)
	}
	return fmt.Sprintf("%s is written as a comment, since it has no key yet: %s", name, cause)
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
