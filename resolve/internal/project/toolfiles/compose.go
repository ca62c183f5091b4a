package toolfiles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/imgkey/imgkey/internal/fault"
)

const defaultPlatformVariable = "DOCKER_DEFAULT_PLATFORM"

var errNoCompose = errors.New("compose files are read with compose, which is not here: " +
	"install docker-compose, version 2 or later, whose one binary needs no Docker")

// composeProject is compose's files, as compose has merged them and filled in their variables.
type composeProject struct {
	tool
	named bool // compose is told which files to read
	model composeModel
	// defaultPlatform is for the services that name none.
	defaultPlatform string
}

func isCompose(file string) bool {
	return strings.HasSuffix(file, ".yaml") || strings.HasSuffix(file, ".yml")
}

func (r Reader) readCompose(ctx context.Context, files Files) (*composeProject, error) {
	p := &composeProject{tool: tool{Reader: r, dir: files.WorkDir, files: files.Compose}, named: !files.composeFinds}
	if p.named {
		p.dir = filepath.Dir(files.Compose[0])
	}
	out, err := p.config(ctx)
	if err != nil {
		return nil, err
	}
	// compose escapes what it would expand, were it to read its own output.
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(string(out), "$$", "$")), &p.model); err != nil {
		return nil, fmt.Errorf("reading what compose made of %s: %w", p.name(), err)
	}
	p.defaultPlatform, err = p.variable(ctx, defaultPlatformVariable)
	return p, err
}

func (p *composeProject) name() string {
	return filepath.Base(p.files[len(p.files)-1])
}

// config prints every service. It leaves out each env_file, which only a container needs.
func (p *composeProject) config(ctx context.Context, flags ...string) ([]byte, error) {
	args := append([]string{"config"}, flags...)
	const withoutEnvFiles = "--no-env-resolution"
	out, err := p.run(ctx, append(args, withoutEnvFiles)...)
	if err != nil && strings.Contains(err.Error(), "unknown flag: "+withoutEnvFiles) {
		return p.run(ctx, args...) // It is older than 2.35.
	}
	return out, err
}

func (p *composeProject) run(ctx context.Context, args ...string) ([]byte, error) {
	command := findPlugin("compose")
	if command == nil {
		return nil, errNoCompose
	}
	if p.named {
		command = append(command, p.fileFlags()...)
	}
	out, err := p.output(ctx, invocation{command: slices.Concat(command, []string{"--profile=*"}, args)})
	said, refused := errors.AsType[complaint](err)
	switch {
	case !refused:
		return out, err
	case strings.Contains(string(said), "unknown flag: --profile"), strings.Contains(string(said), "unknown flag: --file"):
		return nil, errNoCompose // That is docker, which has no such plugin.
	default:
		return nil, fault.Invalid("compose cannot read %s:\n%s", p.name(), said)
	}
}

// variable returns a variable as compose has it: from the shell, or else from the project's files of variables.
func (p *composeProject) variable(ctx context.Context, name string) (string, error) {
	if value, set := p.Env.Lookup(name); set || !p.mentioned().anyHolds(name) {
		return value, nil
	}
	out, err := p.config(ctx, "--environment")
	if err != nil {
		return "", err
	}
	return valueIn(string(out), name), nil
}

// valueIn finds a variable in sorted lines of NAME=VALUE. A value with line breaks goes on until the next name.
func valueIn(listing, name string) string {
	_, rest, found := strings.Cut("\n"+listing, "\n"+name+"=")
	if !found {
		return ""
	}
	lines := strings.Split(strings.TrimSuffix(rest, "\n"), "\n")
	next := slices.IndexFunc(lines[1:], func(line string) bool {
		other, value, _ := strings.Cut(line, "=")
		return other > name && isVariableName(other) && strings.Trim(value, "=") != "" // Base64 may end in =.
	})
	if next >= 0 {
		lines = lines[:1+next]
	}
	return strings.Join(lines, "\n")
}

// targets returns what compose would ask bake to build, by the services' names. p may be nil.
func (p *composeProject) targets() map[string]*target {
	targets := map[string]*target{}
	if p == nil {
		return targets
	}
	for name, service := range p.model.Services {
		if service.Build != nil {
			targets[name] = service.target(name, p.model.Name, p.defaultPlatform)
		}
	}
	return targets
}

// images may be asked of a nil project, which has none.
func (p *composeProject) images() []Image {
	targets := p.targets()
	passDownPlatforms(targets)
	var images []Image
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if p.isOnlyExtended(name) {
			continue
		}
		image := targets[name].image(name, p.dir)
		image.File = p.files[len(p.files)-1]
		image.Reads = p.reads
		image.Credentials = func(ctx context.Context) (Credentials, error) { return p.credentials(ctx, name) }
		images = append(images, image)
	}
	return images
}

// isOnlyExtended reports whether a service has just the start of a build, for others to finish. p may be nil.
func (p *composeProject) isOnlyExtended(name string) bool {
	if p == nil || p.model.Services[name].Build == nil {
		return false
	}
	s := p.model.Services[name]
	return s.Image == "" && s.Build.Dockerfile == "Dockerfile" && s.Build.Context == p.dir && !p.has(p.dir+"/Dockerfile")
}

func (p *composeProject) credentials(ctx context.Context, service string) (Credentials, error) {
	build := p.model.Services[service].Build
	credentials := Credentials{SSH: build.agents()}
	for _, secret := range build.ForBake.Secret {
		credentials.Secrets = append(credentials.Secrets, secretFrom(p.dir, secret))
	}
	for _, agent := range build.ForBake.SSH {
		credentials.SSH = append(credentials.SSH, agentFrom(p.dir, agent))
	}
	for _, use := range build.Secrets {
		secret := p.model.Secrets[use.Source]
		if secret.Environment == "" {
			if _, err := os.Stat(secret.File); err != nil {
				return Credentials{}, fault.Invalid("the service %s needs the secret %s: %w", service, use.Source, err)
			}
			credentials.Secrets = append(credentials.Secrets, joinFields("id="+use.id(), "src="+secret.File))
			continue
		}
		value, err := p.variable(ctx, secret.Environment)
		if err != nil {
			return Credentials{}, err
		}
		credentials.Secrets = append(credentials.Secrets, joinFields("id="+use.id(), "env="+secret.Environment))
		credentials.Env = append(credentials.Env, secret.Environment+"="+value)
	}
	return credentials, nil
}
