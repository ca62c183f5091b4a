package compare

import (
	"context"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/cache/registry"
)

// Difference is how one image differs from another, for a person to read.
type Difference struct {
	Before   string   `json:"before"`
	After    string   `json:"after"`
	Inputs   []Change `json:"inputs"`
	Config   []Change `json:"config"`
	Packages []Change `json:"packages"`
	Folders  []Folder `json:"folders"` // the largest change first
}

// Manifests compares the config, the packages and the files of two images of one platform.
// It needs no engine, and downloads as little as it can.
func Manifests(ctx context.Context, client *registry.Client, before, after *cache.Image) (Difference, error) {
	oldImage, err := newImageReader(ctx, client, before)
	if err != nil {
		return Difference{}, err
	}
	newImage, err := newImageReader(ctx, client, after)
	if err != nil {
		return Difference{}, err
	}
	oldFiles, newFiles, err := listBoth(ctx, oldImage, newImage)
	if err != nil {
		return Difference{}, err
	}

	// dpkg's database may take a whole layer to get, so it is read only if it has changed.
	var oldStatus, newStatus []byte
	if oldFiles[dpkgStatusPath] != newFiles[dpkgStatusPath] {
		oldStatus, err = oldImage.readFile(ctx, dpkgStatusPath)
		if err != nil {
			return Difference{}, err
		}
		newStatus, err = newImage.readFile(ctx, dpkgStatusPath)
		if err != nil {
			return Difference{}, err
		}
	}

	return Difference{
		Config:   configChanges(oldImage.config, newImage.config),
		Packages: changesBetween(packagesIn(oldFiles, oldStatus), packagesIn(newFiles, newStatus)),
		Folders:  changesByFolder(oldFiles, newFiles),
	}, nil
}
