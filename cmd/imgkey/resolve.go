package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/cache/lease"
	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/resolve"
)

func resolveCommand() *cli.Command {
	return &cli.Command{
		Name:      "resolve",
		Usage:     "print each image's reference, building and publishing it on a miss",
		ArgsUsage: "[IMAGE...]",
		Description: "No IMAGE means all, and a matrix image's name means all its cells." +
			example(`docker run "$(imgkey resolve ci --pin)"`),
		Flags: withBuilder(
			toggle("", "no-build", "exit 3 on a miss"),
			toggle("", "no-push", "keep what is built on this machine"),
			noBuilderPushFlag(),
			toggle("", "force", "build again with no layer cache and fresh bases, the children too, and replace what is published"),
			maxAgeFlag(),
			text("", "only-platform", "build and publish only the part for `OS/ARCH`; the last part joins them all"),
			toggle("", "pin", "print REF@DIGEST, once the image's recorded key is checked"),
			toggle("", "tree-tag", "also set the tag of the tree-hash step, for jobs that still look for it"),
			toggle(registryGroup, "create-repository", "create a missing repository on ECR", "IMGKEY_CREATE_REPOSITORY"),
			&cli.IntFlag{Name: "jobs", Usage: "run up to `N` builds side by side", Value: 1},
			&cli.DurationFlag{Name: "wait", Usage: "when not pushing, wait `DURATION` for a builder that has not begun"},
			leaseTimeoutFlag(),
			&cli.DurationFlag{Name: "build-timeout", Usage: "stop a build script after `DURATION`", Value: resolve.DefaultBuildTimeout},
			&cli.IntFlag{Name: "build-attempts", Usage: "run a build script that fails up to `N` times", Value: resolve.DefaultBuildAttempts},
			retryDelayFlag(),
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			maxAge, err := resolve.ParseAge("--max-age", in.String("max-age"))
			if err != nil {
				return err
			}
			results, err := in.resolver.Resolve(ctx, resolve.Request{
				Images: splitNames(in.Args().Slice()), MaxAge: maxAge, NoBuild: in.Bool("no-build"), NoPush: in.Bool("no-push"), Force: in.Bool("force"),
				NoBuilderPush: in.Bool("no-builder-push"), Pin: in.Bool("pin"), TreeTag: in.Bool("tree-tag"), Jobs: in.Int("jobs"),
				OnlyPlatform: in.String("only-platform"), Wait: in.Duration("wait"), LeaseTimeout: in.Duration("lease-timeout"),
				BuildTimeout: in.Duration("build-timeout"), BuildAttempts: in.Int("build-attempts"), RetryDelay: max(1, in.Duration("retry-delay")),
			})
			if len(results) == 0 {
				return err
			}
			return errors.Join(err, printRefs(in.Context, results), reportToActions(results), showRefreshes(in.Context, in.resolver, results))
		}),
	}
}

func maxAgeFlag() cli.Flag {
	return text("", "max-age", "refresh the images that were built over `AGE` ago, such as 7d, and their children")
}

func noBuilderPushFlag() cli.Flag {
	return toggle(registryGroup, "no-builder-push", "upload from this machine, for a builder that cannot reach the registry", "IMGKEY_NO_BUILDER_PUSH")
}

// splitNames lets one argument name several images, as a cell of a large matrix does. An empty one stays, and is refused.
func splitNames(args []string) (names []string) {
	for _, arg := range args {
		names = append(names, strings.Split(arg, " ")...)
	}
	return names
}

func leaseTimeoutFlag() cli.Flag {
	return &cli.DurationFlag{
		Name: "lease-timeout", Usage: "let others take over once this builder has been silent for `DURATION`",
		Value: lease.DefaultTimeout, EnvVars: []string{"IMGKEY_LEASE_TIMEOUT"},
	}
}

func retryDelayFlag() cli.Flag {
	return &cli.DurationFlag{
		Name: "retry-delay", Usage: "wait `DURATION` between two runs of a build script",
		Value: resolve.DefaultRetryDelay, EnvVars: []string{"IMGKEY_RETRY_DELAY"},
	}
}

// reportToActions sets the outputs of a single image, and for any number `images`, which maps names to references.
func reportToActions(results []resolve.Result) error {
	refs, rows := map[string]string{}, [][]string{{"image", "status", "reference"}}
	for _, result := range results {
		refs[result.Name], rows = result.Ref, append(rows, []string{result.Name, string(result.Status), result.Ref})
	}
	images, err := json.Marshal(refs)
	outputs := map[string]string{"images": string(images)}
	if only := results[0]; len(results) == 1 {
		outputs["docker-image"], outputs["key"], outputs["digest"], outputs["status"] = only.Ref, string(only.Key), only.Digest, string(only.Status)
	}
	return errors.Join(err, actions.SetOutputs(outputs), actions.AddTable(rows))
}
