package project

import (
	"fmt"
	"maps"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// expand returns the cells of an image of imgkey.yaml.
func (p *Project) expand(name string) ([]*cell, error) {
	if p.cells[name] != nil {
		return p.cells[name], nil
	}
	i := slices.Index(p.Names(), name)
	if i < 0 {
		return nil, fault.Invalid("%w %q: the project has none of that name; %s",
			ErrUnknownImage, name, ui.Suggest(name, p.Names()))
	}
	at := p.Config.Images[i].Name
	declared := p.Config.Images[i].Value
	combinations, err := p.product(at, declared)
	if err != nil {
		return nil, err
	}

	var images []*cell
	taken := map[string]bool{}
	for _, values := range combinations {
		variant, err := p.expandText(declared.Variant, p.templateData(values))
		if err != nil {
			return nil, err
		}
		if taken[variant] || variant == "" && len(combinations) > 1 {
			return nil, declared.Variant.Errorf("the variant %q does not tell two cells of %s apart: put every axis in it",
				variant, name)
		}
		taken[variant] = true
		images = append(images, &cell{
			Target:   target.Target{Name: name, Variant: variant},
			values:   values,
			origin:   at,
			declared: declared,
		})
	}
	p.cells[name] = images
	return images, nil
}

// product combines an image's matrices. One with none has a single cell with no values.
func (p *Project) product(at config.Text, image config.Image) ([]config.Cell, error) {
	if len(image.Matrix) > 0 && image.Variant.Value == "" {
		return nil, at.Errorf(`%s has a matrix, so it needs a variant that names each cell, such as "cuda{{.Matrix.cuda}}"`,
			at.Value)
	}
	cells := []config.Cell{{}}
	for _, matrix := range image.Matrix {
		if shared, ok := p.Config.Matrices[matrix.Name.Value]; ok {
			matrix = shared
		}
		factor, err := p.matrixCells(matrix)
		if err != nil {
			return nil, err
		}
		cells, err = config.Product(at, cells, factor)
		if err != nil {
			return nil, err
		}
	}
	return cells, nil
}

// matrixCells expands a matrix that is inline, or in a file.
func (p *Project) matrixCells(matrix config.Matrix) ([]config.Cell, error) {
	file := matrix.Name
	if file.Value == "" {
		return matrix.Cells()
	}
	text, err := p.read(file.Value)
	if dockerctx.IsAbsent(err) {
		return nil, file.Errorf("%q is neither a file nor one of the matrices %q",
			file.Value, slices.Sorted(maps.Keys(p.Config.Matrices)))
	}
	if err != nil {
		return nil, err
	}
	p.described = append(slices.Clip(p.described), p.OnDisk(file.Value))
	matrix, err = config.ParseMatrix(file.Value, text)
	if err != nil {
		return nil, err
	}
	cells, err := matrix.Cells()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Value, err)
	}
	return cells, nil
}
