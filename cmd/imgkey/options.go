package main

import (
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache/registry"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// readOptions turns the shared flags into the options of a resolver. A flag that the command lacks reads as unset.
func readOptions(c *cli.Context) (resolve.Options, error) {
	flags, err := readImageFlags(c)
	if err != nil {
		return resolve.Options{}, err
	}
	if err := checkDurations(c); err != nil {
		return resolve.Options{}, err
	}
	lazyCacheSize, err := resolve.ParseSize("--lazy-cache-size", c.String("lazy-cache-size"))
	if err != nil {
		return resolve.Options{}, err
	}
	return resolve.Options{
		Dir:              c.String("C"),
		At:               c.String("at"),
		CacheDir:         c.String("cache-dir"),
		KeyMode:          resolve.KeyMode(c.String("key-mode")),
		Registry:         c.String("registry"),
		ReadFrom:         strings.Join(c.StringSlice("read-from"), ","),
		InsecureRegistry: c.Bool("insecure-registry"),
		RegistryAPI:      registry.API(c.String("registry-api")),
		CreateRepository: c.Bool("create-repository"),
		Timeout:          c.Duration("timeout"),
		LeaseTimeout:     c.Duration("lease-timeout"),
		Offline:          c.Bool("offline"),
		Log:              c.App.ErrWriter,
		Quiet:            c.Bool("quiet"),
		Verbose:          c.Bool("verbose"),
		Flags:            flags,
		Lazy: resolve.LazyOptions{
			Sudo:      c.Bool("sudo"),
			CacheSize: lazyCacheSize,
			Idle:      c.Duration("lazy-idle"),
		},
	}, nil
}

// readImageFlags reads the flags that describe an image and its build.
func readImageFlags(c *cli.Context) (resolve.Flags, error) {
	contexts, err := parseBuildContexts(c.StringSlice("build-context"))
	if err != nil {
		return resolve.Flags{}, err
	}
	return resolve.Flags{
		Bake:         c.StringSlice("bake"),
		Compose:      c.StringSlice("compose"),
		DevContainer: c.StringSlice("devcontainer"),
		Context:      c.String("context"),
		Dockerfile:   c.String("file"),
		Script:       c.String("script"),
		Inputs:       c.StringSlice("input"),
		Args:         parseBuildArgs(c.StringSlice("build-arg")),
		UnkeyedArgs:  c.StringSlice("unkeyed-arg"),
		Contexts:     contexts,
		Target:       c.String("target"),
		Platforms:    c.StringSlice("platform"),
		BuildCache:   buildCacheMode(c),
		Secrets:      c.StringSlice("secret"),
		SSH:          c.StringSlice("ssh"),
		Network:      c.String("network"),
		ShmSize:      c.String("shm-size"),
		Labels:       parsePairs(c.StringSlice("label")),
		Annotations:  parsePairs(c.StringSlice("annotation")),
		Allow:        c.StringSlice("allow"),
		AddHost:      c.StringSlice("add-host"),
		Ulimit:       c.StringSlice("ulimit"),
		CacheFrom:    c.StringSlice("cache-from"),
		CacheTo:      c.StringSlice("cache-to"),
	}, nil
}

// buildCacheMode passes over prune's flag of the same name, which is a size.
func buildCacheMode(c *cli.Context) string {
	if c.Command.Name == "prune" {
		return ""
	}
	return c.String("build-cache")
}

// parseBuildArgs reads NAME=VALUE words. As with docker, NAME alone takes the environment's value, if it has one.
func parseBuildArgs(words []string) map[string]string {
	args := map[string]string{}
	for _, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if !hasValue {
			value, hasValue = os.LookupEnv(name)
		}
		if hasValue {
			args[name] = value
		}
	}
	return args
}

// parseBuildContexts reads NAME=DIR words.
func parseBuildContexts(words []string) (map[string]string, error) {
	contexts := map[string]string{}
	for _, word := range words {
		name, dir, _ := strings.Cut(word, "=")
		if name == "" || dir == "" {
			return nil, fault.Invalid("--build-context %s: it takes NAME=DIR", word)
		}
		contexts[name] = dir
	}
	return contexts, nil
}

// parsePairs reads NAME=VALUE words. NAME alone has an empty value.
func parsePairs(words []string) map[string]string {
	pairs := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		pairs[name] = value
	}
	return pairs
}

func checkDurations(c *cli.Context) error {
	for _, flag := range c.Command.Flags {
		duration, ok := flag.(*cli.DurationFlag)
		if ok && c.Duration(duration.Name) < 0 {
			return fault.Invalid("--%s cannot be negative", duration.Name)
		}
	}
	return nil
}

// retryDelay reads --retry-delay. It is never zero, which a request takes for the default.
func retryDelay(c *cli.Context) time.Duration {
	return max(time.Nanosecond, c.Duration("retry-delay"))
}
