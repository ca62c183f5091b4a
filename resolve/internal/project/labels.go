package project

import (
	"context"
	"fmt"
	"strings"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// renderLabels renders labels or annotations, which like tags may hold the commit.
func (p *Project) renderLabels(texts map[string]config.Text, data tagData) (map[string]string, error) {
	labels := map[string]string{}
	for name, text := range texts {
		value, err := p.expandText(text, data)
		if err != nil {
			return nil, err
		}
		labels[name] = value
	}
	return labels, nil
}

// Annotations returns those that the config gives a target's manifest. It is safe for concurrent use.
func (p *Project) Annotations(ctx context.Context, t target.Target) (map[string]string, error) {
	image := p.keyed[t.ID()]
	return p.renderLabels(image.spec.Annotations, p.tagData(ctx, image))
}

// labelsDigest tells apart two images of one key by their labels and annotations. It is the same on every commit, and
// empty for an image that has none.
func (p *Project) labelsDigest(image *cell) string {
	spec := image.spec
	if len(spec.Labels)+len(spec.Annotations) == 0 {
		return ""
	}
	anyValue := func() string { return "*" }
	data := tagData{templateData: p.templateData(image.values), commit: anyValue, branch: anyValue, hour: anyValue()}
	text := ""
	for _, texts := range []map[string]config.Text{spec.Labels, spec.Annotations} {
		rendered := map[string]string{}
		for name, template := range texts {
			value, err := p.expandText(template, data)
			if err != nil {
				value = template.Value // The build says what is wrong with it.
			}
			rendered[name] = value
		}
		text += fmt.Sprintf("%q", rendered)
	}
	return hashing.Key(hashing.Text(text)).Hex()[:12]
}

func checkAnnotations(annotations map[string]config.Text) error {
	for name, text := range annotations {
		if strings.HasPrefix(name, "imgkey.") {
			return text.Errorf("the annotation %s starts as imgkey's own do: choose another name", name)
		}
	}
	return nil
}
