package toolfiles

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
)

// devContainerFile has the settings of devcontainer.json that bear on its image.
type devContainerFile struct {
	Build struct {
		Dockerfile, Context, Target string
		Args                        map[string]string
		CacheFrom                   oneOrMore
		Options                     []string
	}
	DockerFile, Context string // as they were first spelled
	DockerComposeFile   oneOrMore
	Service             string
	Features            map[string]json.RawMessage
}

type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(raw []byte) error {
	if !bytes.HasPrefix(raw, []byte("[")) {
		raw = slices.Concat([]byte("["), raw, []byte("]"))
	}
	return json.Unmarshal(raw, (*[]string)(o))
}

func (r Reader) devContainer(ctx context.Context, file string) ([]Image, error) {
	var settings devContainerFile
	content, err := r.Read(file)
	if err == nil {
		content, err = hujson.Standardize(bytes.TrimPrefix(content, []byte("\ufeff")))
	}
	if err == nil {
		err = json.Unmarshal(content, &settings)
	}
	if err != nil {
		return nil, fault.Invalid("%s: %s", file, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	var refused error
	if len(settings.Features) > 0 {
		refused = fault.Invalid("%s sets `features` (%s), which imgkey cannot honour: install them in the Dockerfile",
			file, strings.Join(slices.Sorted(maps.Keys(settings.Features)), ", "))
	}
	dir := filepath.Dir(file)
	if settings.DockerComposeFile == nil {
		image, err := settings.image(file, r.Env)
		image.Reads = func() (files, variables []string) { return []string{file}, r.Env.namedIn(content) }
		image.Refused = cmp.Or(refused, image.Refused)
		return []Image{image}, err
	}
	var compose Files
	for _, name := range settings.DockerComposeFile {
		compose.Compose = append(compose.Compose, from(dir, name))
	}
	images, err := r.Images(ctx, compose)
	for i := range images {
		if images[i].Name == nameOf(settings.Service) {
			images[i].Refused = cmp.Or(refused, images[i].Refused)
		}
	}
	return images, err
}

func (d devContainerFile) image(file string, env Env) (Image, error) {
	dir, name := filepath.Dir(file), "devcontainer"
	workspace, _, _ := strings.Cut(file, "/.devcontainer")
	if filepath.Base(filepath.Dir(dir)) == ".devcontainer" {
		name += "-" + nameOf(filepath.Base(dir))
	}
	expand := func(value string) string { return expandVariables(value, workspace, env) }
	dockerfile := cmp.Or(d.Build.Dockerfile, d.DockerFile)
	if dockerfile == "" {
		return Image{}, fault.Invalid("%s builds no image: it has neither `build.dockerfile` nor `dockerComposeFile`", file)
	}
	image := Image{Name: name, File: file, Image: config.Image{
		Context: text(from(dir, expand(cmp.Or(d.Build.Context, d.Context)))), Dockerfile: text(from(dir, expand(dockerfile))),
		Target: text(expand(d.Build.Target)), Args: map[string]config.Text{},
		// Their tool always runs a build. With this, one that has the pulled image as its cache runs no step.
		CacheTo: texts("type=inline"),
	}}
	for arg, value := range d.Build.Args {
		image.Args[arg] = text(expand(value))
	}
	for _, option := range strings.Split(" "+strings.Join(d.Build.Options, " "), " --")[1:] {
		flag, value, _ := strings.Cut(strings.Replace(option, " ", "=", 1), "=")
		switch value := text(expand(value)); flag {
		case "network":
			image.Network = value
		case "add-host":
			image.AddHost = append(image.AddHost, value)
		case "platform":
			image.Platforms = append(image.Platforms, value)
		default:
			image.Refused = fault.Invalid("%s has --%s in `build.options`, which imgkey cannot honour: set it in imgkey.yaml instead", file, flag)
		}
	}
	return image, nil
}

// expandVariables knows those that exist before there is a container.
func expandVariables(value, workspace string, env Env) string {
	return regexp.MustCompile(`\$\{[^}]*\}`).ReplaceAllStringFunc(value, func(variable string) string {
		switch parts := append(strings.SplitN(variable[2:len(variable)-1], ":", 3), "", ""); parts[0] {
		case "localEnv", "env":
			if value, set := env.Lookup(parts[1]); set {
				return value
			}
			return parts[2]
		case "localWorkspaceFolder":
			return workspace
		case "localWorkspaceFolderBasename":
			return filepath.Base(workspace)
		}
		return variable
	})
}
