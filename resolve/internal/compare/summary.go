package compare

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/hashing"
)

// folderDepth is enough to tell /opt/conda/lib from /opt/conda/bin.
const folderDepth = 3

// Difference is how one image differs from another, for a person to read.
type Difference struct {
	Before   string   `json:"before"`
	After    string   `json:"after"`
	Inputs   []Change `json:"inputs"`
	Config   []Change `json:"config"`
	Packages []Change `json:"packages"`
	Folders  []Folder `json:"folders"` // the largest change first
}

// Folder counts the files at and below it that differ.
type Folder struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Changed int    `json:"changed"`
	Growth  int64  `json:"growth"` // in bytes
}

// Manifests compares two images of one platform. It needs no engine.
func Manifests(ctx context.Context, client *registry.Client, before, after *cache.Image) (d Difference, err error) {
	a, err := open(ctx, client, before)
	if err != nil {
		return d, err
	}
	b, err := open(ctx, client, after)
	if err != nil {
		return d, err
	}
	old, now, err := listBoth(ctx, a, b)
	if err != nil {
		return d, err
	}
	var statuses [2][]byte
	for i, s := range []*side{a, b} {
		if old[dpkgStatus] != now[dpkgStatus] {
			if statuses[i], err = s.read(ctx, dpkgStatus); err != nil {
				return d, err
			}
		}
	}
	d.Config, d.Folders = Configs(a.config, b.config), byFolder(old, now)
	d.Packages = changes(packagesIn(old, statuses[0]), packagesIn(now, statuses[1]))
	return d, nil
}

// Inputs compares what two images record of their inputs.
func Inputs(before, after hashing.Summary) []Change {
	if before == nil || after == nil {
		return []Change{}
	}
	return changes(before, after)
}

func byFolder(before, after listing) []Folder {
	folders := map[string]*Folder{}
	of := func(name string) *Folder {
		parts := strings.Split(path.Dir("/"+name), "/")
		dir := cmp.Or(strings.Join(parts[:min(len(parts), 1+folderDepth)], "/"), "/")
		if folders[dir] == nil {
			folders[dir] = &Folder{Path: dir}
		}
		return folders[dir]
	}
	isFolder := map[string]bool{}
	for _, files := range []listing{before, after} {
		for name := range files {
			isFolder[path.Dir(name)] = true
		}
	}
	for name, now := range after {
		switch old, had := before[name]; {
		case isFolder[name] || old.signature == now.signature:
			continue
		case had:
			of(name).Changed++
		default:
			of(name).Added++
		}
		of(name).Growth += now.size - before[name].size
	}
	for name, old := range before {
		if _, stays := after[name]; !stays && !isFolder[name] {
			of(name).Removed++
			of(name).Growth -= old.size
		}
	}
	all := []Folder{}
	for _, folder := range folders {
		all = append(all, *folder)
	}
	slices.SortFunc(all, func(a, b Folder) int {
		return cmp.Or(cmp.Compare(max(b.Growth, -b.Growth), max(a.Growth, -a.Growth)), cmp.Compare(a.Path, b.Path))
	})
	return all
}
