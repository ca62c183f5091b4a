package compare

import (
	"archive/tar"
	"context"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/rootfs"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
)

// Artifacts reads both images in full, and returns a line for each setting and file that differs, for each
// platform of before. Times and history do not count. Scratch files go in dir.
func Artifacts(ctx context.Context, before, after artifact.Artifact, dir string) ([]string, error) {
	beforeImages, err := imagesByPlatform(ctx, before, dir)
	if err != nil {
		return nil, err
	}
	afterImages, err := imagesByPlatform(ctx, after, dir)
	if err != nil {
		return nil, err
	}

	var lines []string
	for _, platform := range slices.Sorted(maps.Keys(beforeImages)) {
		afterImage, ok := afterImages[platform]
		if !ok {
			lines = append(lines, "platform "+platform+" removed")
			continue
		}
		differences, err := compareImages(ctx, beforeImages[platform], afterImage)
		if err != nil {
			return nil, err
		}
		for _, line := range differences {
			if len(beforeImages) > 1 {
				line = platform + ": " + line
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func imagesByPlatform(ctx context.Context, a artifact.Artifact, dir string) (map[string]v1.Image, error) {
	parts, err := artifact.Images(ctx, a)
	if err != nil {
		return nil, err
	}
	images := map[string]v1.Image{}
	for _, part := range parts {
		outline, err := part.Outline(ctx)
		if err != nil {
			return nil, err
		}
		image, err := part.Read(ctx, pack.Options{Dir: dir}, false)
		if err != nil {
			return nil, err
		}
		images[outline.Platform.String()] = image
	}
	return images, nil
}

// compareImages returns a line for each setting and file that differs.
func compareImages(ctx context.Context, before, after v1.Image) ([]string, error) {
	beforeConfig, beforeTree, err := readImage(ctx, before)
	if err != nil {
		return nil, err
	}
	afterConfig, afterTree, err := readImage(ctx, after)
	if err != nil {
		return nil, err
	}

	var lines []string
	for _, change := range configChanges(beforeConfig, afterConfig) {
		lines = append(lines, "config "+change.String())
	}
	return append(lines, compareTrees(beforeTree, afterTree)...), nil
}

func readImage(ctx context.Context, image v1.Image) (*v1.ConfigFile, rootfs.FS, error) {
	config, err := image.ConfigFile()
	if err != nil {
		return nil, rootfs.FS{}, err
	}
	_, tree, err := rootfs.Of(ctx, image)
	if err != nil {
		return nil, rootfs.FS{}, err
	}
	return config, tree, nil
}

// compareTrees returns a line for each path that differs.
func compareTrees(before, after rootfs.FS) []string {
	var lines []string
	for _, change := range changesBetween(signatures(before), signatures(after)) {
		oldFile := before.Find(change.Name)
		newFile := after.Find(change.Name)
		switch {
		case oldFile == nil:
			lines = append(lines, "/"+change.Name+" added")
		case newFile == nil:
			lines = append(lines, "/"+change.Name+" removed")
		default:
			lines = append(lines, "/"+change.Name+" differs in "+mainDifference(oldFile, newFile))
		}
	}
	return lines
}

// signatures returns the signature of each file, by path.
func signatures(tree rootfs.FS) map[string]string {
	byPath := map[string]string{}
	for name, file := range listingOf(tree) {
		byPath[name] = file.signature
	}
	return byPath
}

// mainDifference names the most important respect in which two files with different signatures differ.
func mainDifference(a, b *rootfs.Inode) string {
	switch {
	case a.Header.Typeflag != b.Header.Typeflag:
		return "type"
	case a.Header.Typeflag == tar.TypeReg && a.Digest != b.Digest:
		return "content"
	case a.Header.Linkname != b.Header.Linkname:
		return "content"
	case a.Header.Mode != b.Header.Mode:
		return "mode"
	case a.Header.Uid != b.Header.Uid || a.Header.Gid != b.Header.Gid:
		return "owner"
	default:
		return "attributes or hard links"
	}
}
