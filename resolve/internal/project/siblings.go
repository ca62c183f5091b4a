package project

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// analyze reads a Dockerfile, and takes each base that is another image of the project for a parent.
func (p *Project) analyze(image *cell, options dockerctx.Options) (*dockerctx.Analysis, error) {
	analysis, err := dockerctx.Analyze(options)
	if err != nil {
		return nil, err
	}
	linked := false
	for _, base := range analysis.Bases {
		if sibling := p.siblingNamed(base, image); sibling != "" && base != analysis.Frontend {
			image.spec.Contexts[base] = config.Text{Value: string(imageContext) + sibling}
			options.Contexts[base] = dockerctx.ImageContext
			linked = true
		}
	}
	if !linked {
		return analysis, nil
	}
	onParents, err := dockerctx.Analyze(options)
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(onParents.Instructions, analysis.Instructions) {
		return nil, fault.Invalid("%s has a stage with the name of a parent's tag, "+
			"which BuildKit would put the parent in place of: rename the stage", options.Name)
	}
	return onParents, nil
}

// siblingNamed returns the other image of the project that has a reference among its local tags, or nothing.
func (p *Project) siblingNamed(ref string, image *cell) string {
	if p.byLocalTag == nil {
		p.byLocalTag = p.indexLocalTags()
	}
	named := p.byLocalTag[dockerctx.ContextName(ref)]
	// One that builds on its own tag means the registry's image of that name.
	isOwn := slices.ContainsFunc(named, func(other *cell) bool { return other.ID() == image.ID() })
	if named == nil || isOwn || !p.Configured() {
		return ""
	}
	return named[0].ID()
}

func (p *Project) indexLocalTags() map[string][]*cell {
	byTag := map[string][]*cell{}
	for _, declared := range p.Config.Images {
		if declared.Value.LocalTags == nil {
			continue
		}
		cells, _ := p.find(declared.Name.Value) // Its own key says what is wrong with it.
		for _, image := range cells {
			for _, text := range image.declared.LocalTags {
				tag, _ := p.expandText(text, p.templateData(image.values))
				name := dockerctx.ContextName(tag)
				byTag[name] = append(byTag[name], image)
			}
		}
	}
	return byTag
}

// Children returns the images that may build on another, with their keys.
func (p *Project) Children(ctx context.Context) ([]target.Target, error) {
	var names []string
	for _, image := range p.Config.Images {
		if image.Value.LocalTags != nil { // Then any FROM may name one.
			return p.Targets(ctx)
		}
		for _, value := range image.Value.Contexts {
			if kind, _ := splitContext(value.Value); kind == imageContext || strings.HasPrefix(value.Value, "{{") {
				names = append(names, image.Name.Value)
			}
		}
	}
	if names == nil {
		return nil, nil
	}
	return p.Targets(ctx, names...)
}
