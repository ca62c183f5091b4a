package toolfiles

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/fault"
)

var errNoBuildx = errors.New("bake files are read with buildx, which is not here: " +
	"install docker-buildx, whose one binary needs no Docker")

// bake is bake files that are read together.
type bake struct {
	tool
	services *composeProject // that bake is given as targets; may be nil
}

func (b bake) images(ctx context.Context) ([]Image, error) {
	targets, err := b.everyTarget(ctx)
	if err != nil && b.services == nil && strings.Contains(err.Error(), "failed to find target") {
		// It may inherit from a service, as it can when bake finds the files itself.
		if files := b.composeIn(b.dir); files.Compose != nil {
			if b.services, err = b.readCompose(ctx, files); err == nil {
				targets, err = b.everyTarget(ctx)
			}
		}
	}
	if err != nil {
		return nil, err
	}

	passDownPlatforms(targets)
	var parents []string
	for _, t := range targets {
		parents = append(parents, t.parents()...)
	}
	var images []Image
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if !slices.Contains(parents, name) && !b.isImage(name, targets[name]) {
			continue
		}
		image := targets[name].image(name, b.dir)
		image.File = b.files[len(b.files)-1]
		image.Reads = b.reads
		image.Credentials = func(ctx context.Context) (Credentials, error) { return b.credentials(ctx, name) }
		images = append(images, image)
	}
	return images, nil
}

func (b bake) reads() (files, variables []string) {
	if b.services != nil {
		b.files = slices.Concat(b.services.files, b.files)
	}
	return b.tool.reads()
}

// isImage is false of a target that is only inherited from, and of one that makes files or runs a check.
func (b bake) isImage(name string, t *target) bool {
	isBare := t.Tags == nil && t.Inline == "" && t.Context == "." && t.Dockerfile == "Dockerfile"
	switch {
	case isBare && !b.has(t.dockerfilePath(b.dir)), b.services.isOnlyExtended(name):
		return false
	case strings.HasPrefix(name, "_"), name == "docker-metadata-action":
		return false
	default:
		return !t.makesFiles() && cmp.Or(t.Call, "build") == "build"
	}
}

// everyTarget prints them all, and not only the default group.
func (b bake) everyTarget(ctx context.Context) (map[string]*target, error) {
	return b.print(ctx, "--set=*.secrets=", "--set=*.ssh=", "*")
}

// print returns targets by their names, or for those of services by the services' names.
func (b bake) print(ctx context.Context, args ...string) (map[string]*target, error) {
	out, err := b.run(ctx, args)
	if err != nil {
		return nil, err
	}
	// bake escapes what it would expand, were it to read its own output.
	unescaped := strings.NewReplacer("$${", "${", "%%{", "%{").Replace(string(out))
	var printed struct {
		Target map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(unescaped), &printed); err != nil {
		return nil, err
	}

	services := b.services.targets()
	targets := map[string]*target{}
	for name, settings := range printed.Target {
		name = serviceOf(name, services)
		t := parseTarget(name, settings)
		for alias, context := range t.Contexts {
			if parent, linked := strings.CutPrefix(context, parentPrefix); linked {
				t.Contexts[alias] = parentPrefix + serviceOf(parent, services)
			}
		}
		if service := services[name]; service != nil {
			t.refused = cmp.Or(t.refused, service.refused)
		}
		targets[name] = t
	}
	return targets, nil
}

func (b bake) run(ctx context.Context, args []string) ([]byte, error) {
	command := findPlugin("buildx")
	if command == nil {
		return nil, errNoBuildx
	}
	call := invocation{command: append(command, "bake", "--progress=quiet", "--print")}
	if b.services != nil {
		call.command = append(call.command, "--file=-")
		call.stdin = asBakeFile(b.services.targets())
	}
	call.command = slices.Concat(call.command, b.fileFlags(), args)

	out, err := b.output(ctx, call)
	said, refused := errors.AsType[complaint](err)
	switch {
	case !refused:
		return out, err
	case strings.Contains(string(said), "is not a docker command"),
		strings.Contains(string(said), "unknown flag: --progress"):
		return nil, errNoBuildx
	default:
		return nil, fault.Invalid("bake cannot read %s:\n%s", filepath.Base(b.files[len(b.files)-1]), said)
	}
}

// targetName returns bake's name for a service, which has no dots.
func targetName(service string) string {
	return strings.ReplaceAll(service, ".", "_")
}

// serviceOf is the reverse of targetName. Any other target keeps its name.
func serviceOf(name string, services map[string]*target) string {
	for service := range services {
		if targetName(service) == name {
			return service
		}
	}
	return name
}

// asBakeFile writes compose's services as targets.
func asBakeFile(services map[string]*target) []byte {
	targets := map[string]*target{}
	for name, t := range services {
		for alias, context := range t.Contexts {
			if strings.HasPrefix(context, parentPrefix) {
				t.Contexts[alias] = targetName(context)
			}
		}
		targets[targetName(name)] = t
	}
	file, _ := json.Marshal(map[string]map[string]*target{"target": targets}) // It holds only strings and switches.
	return []byte(strings.NewReplacer("${", "$${", "%{", "%%{").Replace(string(file)))
}

// parseTarget marks a target as refused if it has a setting that imgkey does not know.
func parseTarget(name string, settings map[string]json.RawMessage) *target {
	t := &target{}
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		alone, _ := json.Marshal(map[string]json.RawMessage{setting: settings[setting]}) // It was JSON.
		strict := json.NewDecoder(bytes.NewReader(alone))
		strict.DisallowUnknownFields()
		if strict.Decode(t) != nil {
			t.refused = fault.Invalid("the target %s sets `%s`, which imgkey cannot honour: build it with bake", name, setting)
		}
	}
	return t
}

// credentials asks the files on disk even for a commit, since what they point to is this machine's.
func (b bake) credentials(ctx context.Context, name string) (Credentials, error) {
	var credentials Credentials
	if b.services.targets()[name] != nil {
		var err error
		if credentials, err = b.services.credentials(ctx, name); err != nil {
			return Credentials{}, err
		}
	}
	if files := b.mentioned(); !files.anyHolds("secret") && !files.anyHolds("ssh") {
		return credentials, nil
	}
	b.Commit = false
	targets, err := b.print(ctx, targetName(name))
	if err != nil {
		return Credentials{}, err
	}
	for _, secret := range targets[name].Secrets {
		credentials.Secrets = append(credentials.Secrets, secretFrom(b.dir, secret))
	}
	for _, agent := range targets[name].SSH {
		credentials.SSH = append(credentials.SSH, agentFrom(b.dir, agent))
	}
	return credentials, nil
}

// secretFrom makes the path of a secret's file absolute.
func secretFrom(dir, secret string) string {
	all := splitFields(secret)
	for _, name := range []string{"src", "source"} {
		if all[name] != "" && all["type"] != "env" {
			all[name] = from(dir, all[name])
		}
	}
	return all.String()
}

// agentFrom makes the paths of an agent's socket or keys absolute.
func agentFrom(dir, agent string) string {
	id, list, hasPaths := strings.Cut(agent, "=")
	if !hasPaths {
		return agent
	}
	var paths []string
	for path := range strings.SplitSeq(list, ",") {
		paths = append(paths, from(dir, path))
	}
	return id + "=" + strings.Join(paths, ",")
}
