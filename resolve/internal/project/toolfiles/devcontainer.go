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
		Options                     []string
	}
	DockerFile, Context string // as they were first spelled
	DockerComposeFile   oneOrMore
	Service             string
	Features            map[string]json.RawMessage

	path string
	env  Env
}

func (r Reader) devContainer(ctx context.Context, path string) ([]Image, error) {
	content, err := r.Read(path)
	if err != nil {
		return nil, err
	}
	file := devContainerFile{path: path, env: r.Env}
	if err := file.parse(content); err != nil {
		return nil, fault.Invalid("%s: %s", path, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if file.DockerComposeFile != nil {
		return r.devContainerServices(ctx, file)
	}
	image, err := file.image()
	if err != nil {
		return nil, err
	}
	image.Reads = func() (files, variables []string) { return []string{path}, r.Env.namedIn(content) }
	image.Refused = cmp.Or(file.refuseFeatures(), image.Refused)
	return []Image{image}, nil
}

func (d *devContainerFile) parse(content []byte) error {
	standard, err := hujson.Standardize(bytes.Clone(bytes.TrimPrefix(content, []byte("\ufeff"))))
	if err != nil {
		return err
	}
	return json.Unmarshal(standard, d)
}

func (d *devContainerFile) refuseFeatures() error {
	if len(d.Features) == 0 {
		return nil
	}
	return fault.Invalid("%s sets `features` (%s), which imgkey cannot honour: install them in the Dockerfile",
		d.path, strings.Join(slices.Sorted(maps.Keys(d.Features)), ", "))
}

func (r Reader) devContainerServices(ctx context.Context, file devContainerFile) ([]Image, error) {
	var files Files
	for _, name := range file.DockerComposeFile {
		files.Compose = append(files.Compose, file.pathOf(name))
	}
	images, err := r.Images(ctx, files)
	for i := range images {
		if images[i].Name == nameOf(file.Service) {
			images[i].Refused = cmp.Or(file.refuseFeatures(), images[i].Refused)
		}
	}
	return images, err
}

func (d *devContainerFile) name() string {
	dir := filepath.Dir(d.path)
	if filepath.Base(filepath.Dir(dir)) == ".devcontainer" {
		return "devcontainer-" + nameOf(filepath.Base(dir))
	}
	return "devcontainer"
}

func (d *devContainerFile) pathOf(setting string) string {
	return from(filepath.Dir(d.path), d.expand(setting))
}

func (d *devContainerFile) image() (Image, error) {
	named := cmp.Or(d.Build.Dockerfile, d.DockerFile)
	if named == "" {
		return Image{}, fault.Invalid("%s builds no image: it has neither `build.dockerfile` nor `dockerComposeFile`", d.path)
	}
	dockerfile := d.pathOf(named)
	context := filepath.Dir(dockerfile)
	if named := cmp.Or(d.Build.Context, d.Context); named != "" {
		context = d.pathOf(named)
	}

	image := Image{Name: d.name(), File: d.path}
	image.Image = config.Image{
		Context:    text(context),
		Dockerfile: text(dockerfile),
		Target:     text(d.expand(d.Build.Target)),
		Args:       map[string]config.Text{},
		// Their tool always runs a build. With this, one that has the pulled image as its cache runs no step.
		CacheTo: texts("type=inline"),
	}
	for arg, value := range d.Build.Args {
		image.Args[arg] = text(d.expand(value))
	}
	image.Refused = d.applyOptions(&image.Image)
	return image, nil
}

// applyOptions reads flags of `docker build`, each of which may have its value in a word of its own.
func (d *devContainerFile) applyOptions(image *config.Image) error {
	for _, option := range strings.Split(" "+strings.Join(d.Build.Options, " "), " --")[1:] {
		flag, spelled, _ := strings.Cut(strings.Replace(option, " ", "=", 1), "=")
		value := text(d.expand(spelled))
		switch flag {
		case "network":
			image.Network = value
		case "add-host":
			image.AddHost = append(image.AddHost, value)
		case "platform":
			image.Platforms = append(image.Platforms, value)
		default:
			return fault.Invalid("%s has --%s in `build.options`, which imgkey cannot honour: set it in imgkey.yaml instead",
				d.path, flag)
		}
	}
	return nil
}

// expand knows the variables that exist before there is a container.
func (d *devContainerFile) expand(value string) string {
	workspace, _, _ := strings.Cut(d.path, "/.devcontainer")
	return regexp.MustCompile(`\$\{[^}]*\}`).ReplaceAllStringFunc(value, func(variable string) string {
		kind, rest, _ := strings.Cut(variable[2:len(variable)-1], ":")
		switch kind {
		case "localEnv", "env":
			name, fallback, _ := strings.Cut(rest, ":")
			if value, set := d.env.Lookup(name); set {
				return value
			}
			return fallback
		case "localWorkspaceFolder":
			return workspace
		case "localWorkspaceFolderBasename":
			return filepath.Base(workspace)
		default:
			return variable
		}
	})
}
