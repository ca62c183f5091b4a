package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/resolve"
)

// The headings under which help lists flags.
const (
	ownGroup      = "Flags:"
	placeGroup    = "Where:"
	registryGroup = "Registry:"
	imageGroup    = "The image, with no config or on top of it:"
	builderGroup  = "The build, outside the key:"
	outputGroup   = "Output:"
	lazyGroup     = "Lazy images:"
	waitingGroup  = "Waiting and retrying:"
)

// sharedGroups are the headings of the flags that most commands have, in the order of the help.
var sharedGroups = []string{outputGroup, placeGroup, registryGroup, imageGroup, builderGroup}

// rareGroups are the headings of a command's own flags that few people need. Help lists them last.
var rareGroups = []string{lazyGroup, waitingGroup}

// stringFlag returns a flag with one value. In usage, the word in backquotes names the value.
func stringFlag(group, name, usage string, env ...string) *cli.StringFlag {
	return &cli.StringFlag{Category: group, Name: name, Usage: usage, EnvVars: env}
}

// listFlag returns a flag that may be repeated. Its values are neither split nor trimmed.
func listFlag(group, name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Category: group, Name: name, Usage: usage, KeepSpace: true}
}

// boolFlag returns a flag with no value.
func boolFlag(group, name, usage string, env ...string) cli.Flag {
	return &cli.BoolFlag{Category: group, Name: name, Usage: usage, EnvVars: env, DisableDefaultText: true}
}

func withAlias(alias string, flag *cli.StringFlag) cli.Flag {
	flag.Aliases = []string{alias}
	return flag
}

// withCommonFlags adds the flags that every command has.
func withCommonFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		stringFlag(placeGroup, "C", "work in `DIR`"),
		stringFlag(placeGroup, "cache-dir",
			"keep the local cache in `DIR` (default: the user's cache folder)", "IMGKEY_CACHE_DIR"),
		stringFlag(registryGroup, "registry", "keep images under `HOST/PATH`", "IMGKEY_REGISTRY"),
		boolFlag(outputGroup, "json", "print JSON"),
		boolFlag(outputGroup, "quiet", "print only the answer, warnings and errors"),
		boolFlag(outputGroup, "verbose", "say more"),
	)
}

// withProjectFlags adds the flags of every command that computes keys.
func withProjectFlags(own ...cli.Flag) []cli.Flag {
	return withCommonFlags(slices.Concat(own, checkoutFlags(), registryFlags(), imageFlags())...)
}

// withBuilderFlags adds the flags of every command that takes those of `docker build`.
func withBuilderFlags(own ...cli.Flag) []cli.Flag {
	return withProjectFlags(append(own, builderFlags()...)...)
}

func checkoutFlags() []cli.Flag {
	return []cli.Flag{
		stringFlag(placeGroup, "at", "read the project from the git revision `REV`, not from the work tree"),
		stringFlag(placeGroup, "key-mode",
			"tag by `MODE`: content, or git-tree as the tree-hash step does", "IMGKEY_KEY_MODE"),
	}
}

func registryFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Category: registryGroup,
			Name:     "read-from",
			Usage:    "also look in `HOST/PATH`, and never write there",
			EnvVars:  []string{"IMGKEY_READ_FROM"},
		},
		boolFlag(registryGroup, "offline", "ask no registry"),
		boolFlag(registryGroup, "insecure-registry",
			"allow plain HTTP and unverified certificates", "IMGKEY_INSECURE_REGISTRY"),
		stringFlag(registryGroup, "registry-api",
			"take the registry for `KIND`: distribution, ecr or ghcr (default: by its name)", "IMGKEY_REGISTRY_API"),
		&cli.DurationFlag{
			Category: registryGroup,
			Name:     "timeout",
			Usage:    "give up on a request that makes no progress for `DURATION`",
			Value:    registry.DefaultTimeout,
			EnvVars:  []string{"IMGKEY_TIMEOUT"},
		},
	}
}

func imageFlags() []cli.Flag {
	return []cli.Flag{
		listFlag(imageGroup, "bake", "take the images from the bake file `FILE`"),
		listFlag(imageGroup, "compose", "take the images from the compose file `FILE`"),
		listFlag(imageGroup, "devcontainer", "take the image from the dev container's `FILE`"),
		stringFlag(imageGroup, "context", "build the folder `DIR` (default: .ci/docker)"),
		withAlias("f", stringFlag(imageGroup, "file", "build the Dockerfile at `PATH`")),
		stringFlag(imageGroup, "script", "build by running `PATH` NAME -t REF"),
		listFlag(imageGroup, "input", "put `PATH`, which the script reads, in the key"),
		listFlag(imageGroup, "build-arg", "set `NAME=VALUE`; NAME alone takes the environment's"),
		listFlag(imageGroup, "unkeyed-arg", "keep the value of the build arg `NAME` out of the key"),
		listFlag(imageGroup, "build-context", "add the named context `NAME=DIR`"),
		stringFlag(imageGroup, "target", "build the stage `NAME`"),
		listFlag(imageGroup, "platform",
			"build for `OS/ARCH` (default: linux/amd64), or choose among the image's platforms"),
	}
}

// builderFlags returns the flags of `docker build` that are outside the key.
func builderFlags() []cli.Flag {
	return []cli.Flag{
		buildCacheFlag(),
		listFlag(builderGroup, "secret", "give the build the secret `id=ID,src=PATH` or id=ID,env=NAME"),
		listFlag(builderGroup, "ssh", "give the build an SSH agent or key, as `ID[=PATH]`"),
		stringFlag(builderGroup, "network", "run the build's steps on the network `MODE`"),
		stringFlag(builderGroup, "shm-size", "give the build's steps a /dev/shm of `SIZE`"),
		listFlag(builderGroup, "label", "give the image the label `NAME=VALUE`"),
		listFlag(builderGroup, "annotation", "give its manifest the annotation `NAME=VALUE`"),
		listFlag(builderGroup, "allow", "grant the build the entitlement `NAME`"),
		listFlag(builderGroup, "add-host", "let the build's steps find `HOST:IP`"),
		listFlag(builderGroup, "ulimit", "give the build's steps the limit `NAME=SOFT:HARD`"),
		listFlag(builderGroup, "cache-from", "let BuildKit read its cache from `SOURCE`"),
		listFlag(builderGroup, "cache-to", "let BuildKit write its cache to `DEST`"),
	}
}

// withScopeFlags adds the flags of every command that works on stored images.
func withScopeFlags(own ...cli.Flag) []cli.Flag {
	return withProjectFlags(append(own,
		boolFlag(ownGroup, "remote", "work on the registry, not on this machine"),
		boolFlag(ownGroup, "tree-tags", "count the images of the tree-hash step, from before imgkey, as imgkey's own"),
		listFlag(ownGroup, "claim",
			"count the images of `OWNER`, this project's earlier name as ls shows it, as its own"),
	)...)
}

// withLazyFlags adds the settings of the process that serves a lazy image's files.
func withLazyFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		boolFlag(ownGroup, "sudo",
			"if you are not root, start the process that serves a lazy image through sudo", "IMGKEY_SUDO"),
		stringFlag(lazyGroup, "lazy-cache-size",
			"keep at most `SIZE` of lazy images on disk (default: 50GB)", "IMGKEY_LAZY_CACHE_SIZE"),
		&cli.DurationFlag{
			Category: lazyGroup,
			Name:     "lazy-idle",
			Usage:    "remove a lazy image once no container has used it for `DURATION`",
			Value:    resolve.DefaultLazyIdle,
			EnvVars:  []string{"IMGKEY_LAZY_IDLE"},
		},
	)
}

func buildCacheFlag() cli.Flag {
	return stringFlag(builderGroup, "build-cache",
		"share `WHAT` between builds: steps, all (stages and cache mounts too) or off", "IMGKEY_BUILD_CACHE")
}

func maxAgeFlag() cli.Flag {
	return stringFlag(ownGroup, "max-age",
		"refresh the images that were built over `AGE` ago, such as 7d, and their children")
}

func noBuilderPushFlag() cli.Flag {
	return boolFlag(registryGroup, "no-builder-push",
		"upload from this machine, for a builder that cannot reach the registry", "IMGKEY_NO_BUILDER_PUSH")
}

func leaseTimeoutFlag() cli.Flag {
	return &cli.DurationFlag{
		Category: waitingGroup,
		Name:     "lease-timeout",
		Usage:    "let others take over once this builder has been silent for `DURATION`",
		Value:    lease.DefaultTimeout,
		EnvVars:  []string{"IMGKEY_LEASE_TIMEOUT"},
	}
}

func retryDelayFlag() cli.Flag {
	return &cli.DurationFlag{
		Category: waitingGroup,
		Name:     "retry-delay",
		Usage:    "wait `DURATION` between two runs of a build script",
		Value:    resolve.DefaultRetryDelay,
		EnvVars:  []string{"IMGKEY_RETRY_DELAY"},
	}
}
