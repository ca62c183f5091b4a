package main

import (
	"context"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func resolveCommand() *cli.Command {
	return &cli.Command{
		Name:      "resolve",
		Usage:     "print each image's reference, building and publishing it on a miss",
		ArgsUsage: "[IMAGE...]",
		Description: "No IMAGE means all, and a matrix image's name means all its cells." +
			example(`docker run "$(imgkey resolve ci --pin)"`),
		Flags:  withBuilderFlags(resolveFlags()...),
		Action: withResolver(runResolve),
	}
}

func resolveFlags() []cli.Flag {
	return []cli.Flag{
		boolFlag(ownGroup, "no-build", "exit 3 on a miss"),
		boolFlag(ownGroup, "no-push", "keep what is built on this machine"),
		noBuilderPushFlag(),
		boolFlag(ownGroup, "force",
			"run every step again on fresh bases, for the children too, and replace what is published"),
		maxAgeFlag(),
		boolFlag(ownGroup, "pin", "print REF@DIGEST, which no later push can change"),
		boolFlag(ownGroup, "saved", "on a hit, say how long a build it saved, at the cost of one more request"),
		stringFlag(ownGroup, "only-platform",
			"build and publish only the part for `OS/ARCH`; the last part joins them all"),
		boolFlag(ownGroup, "tree-tag", "also set the tag of the tree-hash step, for jobs that still look for it"),
		boolFlag(registryGroup, "create-repository", "create a missing repository on ECR", "IMGKEY_CREATE_REPOSITORY"),
		&cli.IntFlag{
			Category: ownGroup,
			Name:     "jobs",
			Usage:    "run up to `N` builds side by side",
			Value:    1,
		},
		&cli.DurationFlag{
			Category: waitingGroup,
			Name:     "wait",
			Usage:    "when not pushing, wait `DURATION` for a builder that has not begun",
		},
		leaseTimeoutFlag(),
		&cli.DurationFlag{
			Category:    waitingGroup,
			Name:        "build-timeout",
			Usage:       "stop a build after `DURATION`",
			DefaultText: "90m for a script, and no limit for a Dockerfile",
		},
		&cli.IntFlag{
			Category: waitingGroup,
			Name:     "build-attempts",
			Usage:    "run a build script that fails up to `N` times",
			Value:    resolve.DefaultBuildAttempts,
		},
		retryDelayFlag(),
	}
}

func runResolve(ctx context.Context, in invocation) error {
	maxAge, err := resolve.ParseAge("--max-age", in.String("max-age"))
	if err != nil {
		return err
	}
	results, err := in.resolver.Resolve(ctx, resolve.Request{
		Images:        splitNames(in.Args().Slice()),
		NoBuild:       in.Bool("no-build"),
		NoPush:        in.Bool("no-push"),
		NoBuilderPush: in.Bool("no-builder-push"),
		Force:         in.Bool("force"),
		MaxAge:        maxAge,
		OnlyPlatform:  in.String("only-platform"),
		Pin:           in.Bool("pin"),
		TreeTag:       in.Bool("tree-tag"),
		Jobs:          in.Int("jobs"),
		Wait:          in.Duration("wait"),
		LeaseTimeout:  in.Duration("lease-timeout"),
		BuildTimeout:  in.Duration("build-timeout"),
		BuildAttempts: in.Int("build-attempts"),
		RetryDelay:    retryDelay(in.Context),
	})
	if len(results) == 0 {
		return err
	}
	// An image that failed does not hide those that were resolved.
	reportErr := reportResolved(in.Context, in.resolver, results)
	return errors.Join(err, reportErr)
}

// splitNames splits arguments at spaces, since a job of a large matrix names several images in one.
// An empty argument is kept, so that it is refused and does not mean all images.
func splitNames(args []string) []string {
	var names []string
	for _, arg := range args {
		names = append(names, strings.Split(arg, " ")...)
	}
	return names
}
