package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// The headings under which help lists the shared flags.
const (
	placeGroup    = "Where:"
	registryGroup = "Registry:"
	imageGroup    = "The image, with no config or on top of it:"
	builderGroup  = "The build, outside the key:"
	outputGroup   = "Output:"
)

func text(group, name, usage string, env ...string) *cli.StringFlag {
	return &cli.StringFlag{Category: group, Name: name, Usage: usage, EnvVars: env}
}

func list(group, name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Category: group, Name: name, Usage: usage, KeepSpace: true}
}

func toggle(group, name, usage string, env ...string) cli.Flag {
	return &cli.BoolFlag{Category: group, Name: name, Usage: usage, EnvVars: env, DisableDefaultText: true}
}

func aliased(flag *cli.StringFlag, alias string) cli.Flag {
	flag.Aliases = []string{alias}
	return flag
}

// withCommon adds the flags that every command has.
func withCommon(own ...cli.Flag) []cli.Flag {
	return append(own,
		text(placeGroup, "C", "work in `DIR`"),
		text(placeGroup, "cache-dir", "keep the local cache in `DIR` (default: the user's cache folder)", "IMGKEY_CACHE_DIR"),
		text(registryGroup, "registry", "keep images under `HOST/PATH`", "IMGKEY_REGISTRY"),
		toggle(outputGroup, "json", "print JSON"),
		toggle(outputGroup, "quiet", "print only the answer, warnings and errors"),
		toggle(outputGroup, "verbose", "say more"),
	)
}

// withProject adds the flags of every command that computes keys.
func withProject(own ...cli.Flag) []cli.Flag {
	return withCommon(append(own,
		text(placeGroup, "at", "read the project from the git revision `REV`, not from the work tree"),
		text(placeGroup, "key-mode", "tag by `MODE`: content, or git-tree as the tree-hash step does", "IMGKEY_KEY_MODE"),
		&cli.StringSliceFlag{
			Category: registryGroup, Name: "read-from", Usage: "also look in `HOST/PATH`, and never write there", EnvVars: []string{"IMGKEY_READ_FROM"},
		},
		toggle(registryGroup, "offline", "ask no registry"),
		toggle(registryGroup, "insecure-registry", "allow plain HTTP and unverified certificates", "IMGKEY_INSECURE_REGISTRY"),
		text(registryGroup, "registry-api", "take the registry for `KIND`: distribution, ecr or ghcr (default: by its name)", "IMGKEY_REGISTRY_API"),
		&cli.DurationFlag{
			Category: registryGroup, Name: "timeout", Usage: "give up on a request that makes no progress for `DURATION`",
			Value: registry.DefaultTimeout, EnvVars: []string{"IMGKEY_TIMEOUT"},
		},
		list(imageGroup, "bake", "take the images from the bake file `FILE`"),
		list(imageGroup, "compose", "take the images from the compose file `FILE`"),
		list(imageGroup, "devcontainer", "take the image from the dev container's `FILE`"),
		text(imageGroup, "context", "build the folder `DIR` (default: .ci/docker)"),
		aliased(text(imageGroup, "file", "build the Dockerfile at `PATH`"), "f"),
		text(imageGroup, "script", "build by running `PATH` NAME -t REF"),
		list(imageGroup, "input", "put `PATH`, which the script reads, in the key"),
		list(imageGroup, "build-arg", "set `NAME=VALUE`; NAME alone takes the environment's"),
		list(imageGroup, "unkeyed-arg", "keep the value of the build arg `NAME` out of the key"),
		list(imageGroup, "build-context", "add the named context `NAME=DIR`"),
		text(imageGroup, "target", "build the stage `NAME`"),
		list(imageGroup, "platform", "build for `OS/ARCH` (default: linux/amd64), or choose among the image's platforms"),
	)...)
}

// withBuilder adds the flags of `docker build` that are outside the key.
func withBuilder(own ...cli.Flag) []cli.Flag { return withProject(append(own, builderFlags()...)...) }

func builderFlags() []cli.Flag {
	return []cli.Flag{
		list(builderGroup, "secret", "give the build the secret `id=ID,src=PATH` or id=ID,env=NAME"),
		list(builderGroup, "ssh", "give the build an SSH agent or key, as `ID[=PATH]`"),
		text(builderGroup, "network", "run the build's steps on the network `MODE`"),
		text(builderGroup, "shm-size", "give the build's steps a /dev/shm of `SIZE`"),
		list(builderGroup, "label", "give the image the label `NAME=VALUE`"),
		list(builderGroup, "annotation", "give its manifest the annotation `NAME=VALUE`"),
		list(builderGroup, "allow", "grant the build the entitlement `NAME`"),
		list(builderGroup, "add-host", "let the build's steps find `HOST:IP`"),
		list(builderGroup, "ulimit", "give the build's steps the limit `NAME=SOFT:HARD`"),
		list(builderGroup, "cache-from", "let BuildKit read its cache from `SOURCE`"),
		list(builderGroup, "cache-to", "let BuildKit write its cache to `DEST`"),
	}
}

func readOptions(c *cli.Context) (resolve.Options, error) {
	options := resolve.Options{
		Dir: c.String("C"), At: c.String("at"), CacheDir: c.String("cache-dir"), KeyMode: resolve.KeyMode(c.String("key-mode")),
		Registry: c.String("registry"), InsecureRegistry: c.Bool("insecure-registry"), RegistryAPI: registry.API(c.String("registry-api")),
		CreateRepository: c.Bool("create-repository"), Timeout: c.Duration("timeout"), Offline: c.Bool("offline"),
		ReadFrom: strings.Join(c.StringSlice("read-from"), ","), Log: c.App.ErrWriter, Quiet: c.Bool("quiet"), Verbose: c.Bool("verbose"),
		Flags: resolve.Flags{
			Context: c.String("context"), Dockerfile: c.String("file"), Script: c.String("script"), Target: c.String("target"),
			Platforms: c.StringSlice("platform"), Inputs: c.StringSlice("input"), Args: map[string]string{}, Contexts: map[string]string{},
			Secrets: c.StringSlice("secret"), SSH: c.StringSlice("ssh"), Network: c.String("network"), ShmSize: c.String("shm-size"),
			CacheFrom: c.StringSlice("cache-from"), CacheTo: c.StringSlice("cache-to"),
			Bake: c.StringSlice("bake"), Compose: c.StringSlice("compose"), DevContainer: c.StringSlice("devcontainer"),
			UnkeyedArgs: c.StringSlice("unkeyed-arg"), Allow: c.StringSlice("allow"), AddHost: c.StringSlice("add-host"), Ulimit: c.StringSlice("ulimit"),
			Labels: pairs(c.StringSlice("label")), Annotations: pairs(c.StringSlice("annotation")),
		},
	}
	for _, arg := range c.StringSlice("build-arg") {
		name, value, set := strings.Cut(arg, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			options.Flags.Args[name] = value
		}
	}
	for _, named := range c.StringSlice("build-context") {
		name, value, _ := strings.Cut(named, "=")
		if name == "" || value == "" {
			return options, fault.Invalid("--build-context %s: it takes NAME=DIR", named)
		}
		options.Flags.Contexts[name] = value
	}
	for _, flag := range c.Command.Flags {
		if d, ok := flag.(*cli.DurationFlag); ok && c.Duration(d.Name) < 0 {
			return options, fault.Invalid("--%s cannot be negative", d.Name)
		}
	}
	return options, nil
}

func pairs(words []string) map[string]string {
	all := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		all[name] = value
	}
	return all
}

// invocation is one run of a command.
type invocation struct {
	*cli.Context
	resolver *resolve.Resolver
}

// opened makes an action of a function that needs the project.
func opened(action func(context.Context, invocation) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		options, err := readOptions(c)
		if err != nil {
			return err
		}
		resolver, err := resolve.Open(c.Context, options)
		if err != nil {
			return err
		}
		defer resolver.Close()
		return action(c.Context, invocation{c, resolver})
	}
}

// image returns the one argument of a command that takes at most one.
func (in invocation) image(args []string) (string, error) {
	if len(args) > 1 {
		return "", fault.Invalid("%s takes one image, and was given %q", in.Command.Name, args)
	}
	return strings.Join(args, ""), nil
}

// path returns a path of the command line as it is meant after -C.
func (in invocation) path(name string) string {
	if dir := in.String("C"); dir != "" && !strings.HasPrefix(name, "/") {
		return dir + "/" + name
	}
	return name
}

// commaList reads a flag that may be repeated, or hold several values between commas.
func (in invocation) commaList(name string) []string {
	return slices.DeleteFunc(strings.Split(strings.Join(in.StringSlice(name), ","), ","), func(value string) bool { return value == "" })
}
