// Package compare tells how two images differ. It knows nothing of where they come from.
package compare

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/cache/pack"
	"github.com/imgkey/imgkey/internal/rootfs"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
)

// Artifacts reads both images whole, and lists each setting and file that differs, for each platform that the first has.
// Times and history do not count. Scratch files go in dir.
func Artifacts(ctx context.Context, before, after artifact.Artifact, dir string) (lines []string, err error) {
	var sides [2]map[string]v1.Image
	for i, side := range []artifact.Artifact{before, after} {
		if sides[i], err = byPlatform(ctx, side, dir); err != nil {
			return nil, err
		}
	}
	for _, platform := range slices.Sorted(maps.Keys(sides[0])) {
		if sides[1][platform] == nil {
			lines = append(lines, "platform "+platform+" removed")
			continue
		}
		found, err := exact(ctx, sides[0][platform], sides[1][platform])
		if err != nil {
			return nil, err
		}
		for _, line := range found {
			if len(sides[0]) > 1 {
				line = platform + ": " + line
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}

func byPlatform(ctx context.Context, a artifact.Artifact, dir string) (map[string]v1.Image, error) {
	parts, err := artifact.PartsOf(ctx, a)
	images := map[string]v1.Image{}
	for _, part := range parts {
		outline, err := part.Outline(ctx)
		if err == nil {
			images[outline.Platform.String()], err = part.Read(ctx, pack.Options{Dir: dir}, false)
		}
		if err != nil {
			return nil, err
		}
	}
	return images, err
}

func exact(ctx context.Context, before, after v1.Image) ([]string, error) {
	var configs [2]*v1.ConfigFile
	var trees [2]rootfs.FS
	for i, image := range []v1.Image{before, after} {
		var err error
		if configs[i], err = image.ConfigFile(); err != nil {
			return nil, err
		}
		if _, trees[i], err = rootfs.Of(ctx, image); err != nil {
			return nil, err
		}
	}
	var lines []string
	for _, change := range Configs(configs[0], configs[1]) {
		lines = append(lines, "config "+change.String())
	}
	return append(lines, changedFiles(trees[0], trees[1])...), nil
}

// Change is something that differs. What one side lacks is empty there.
type Change struct {
	Name   string `json:"name"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

func (c Change) String() string {
	switch {
	case strings.HasPrefix(c.Before, "#") && c.After != "" || strings.HasPrefix(c.After, "#") && c.Before != "": // Only a digest is known.
		return c.Name + " changed"
	case c.Before == "":
		return c.Name + " added: " + c.After
	case c.After == "":
		return c.Name + " removed: " + c.Before
	}
	return c.Name + " " + c.Before + " → " + c.After
}

// changes compares two sets of named values.
func changes(before, after map[string]string) []Change {
	all, names := []Change{}, maps.Clone(before)
	maps.Copy(names, after)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if before[name] != after[name] {
			all = append(all, Change{name, before[name], after[name]})
		}
	}
	return all
}

// Configs lists the settings that a container would notice.
func Configs(before, after *v1.ConfigFile) []Change {
	return changes(settings(before), settings(after))
}

func settings(file *v1.ConfigFile) map[string]string {
	config, all := file.Config, map[string]string{"Platform": file.OS + "/" + file.Architecture}
	for _, pair := range config.Env {
		name, value, _ := strings.Cut(pair, "=")
		all["Env "+name] = fmt.Sprintf("%q", value)
	}
	for name, value := range config.Labels {
		all["Label "+name] = fmt.Sprintf("%q", value)
	}
	config.Env, config.Labels, config.Image, config.Hostname = nil, nil, "", ""
	var rest map[string]json.RawMessage
	raw, _ := json.Marshal(config) // It was read from JSON.
	_ = json.Unmarshal(raw, &rest)
	for name, value := range rest {
		all[name] = string(value)
	}
	return all
}

func changedFiles(before, after rootfs.FS) (lines []string) {
	described := [2]map[string]string{{}, {}}
	for i, tree := range []rootfs.FS{before, after} {
		for file, names := range tree.Names() {
			for _, name := range names {
				described[i][name] = file.Signature(names)
			}
		}
	}
	for _, change := range changes(described[0], described[1]) {
		switch old, now := before.Find(change.Name), after.Find(change.Name); {
		case old == nil:
			lines = append(lines, "/"+change.Name+" added")
		case now == nil:
			lines = append(lines, "/"+change.Name+" removed")
		default:
			lines = append(lines, "/"+change.Name+" differs in "+aspect(old, now))
		}
	}
	return lines
}

func aspect(a, b *rootfs.Inode) string {
	switch x, y := a.Header, b.Header; {
	case x.Typeflag != y.Typeflag:
		return "type"
	case x.Typeflag == tar.TypeReg && a.Digest != b.Digest || x.Linkname != y.Linkname:
		return "content"
	case x.Mode != y.Mode:
		return "mode"
	case x.Uid != y.Uid || x.Gid != y.Gid:
		return "owner"
	}
	return "attributes or hard links"
}
