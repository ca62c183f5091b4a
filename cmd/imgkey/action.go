package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/actions"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/internal/proc"
	"github.com/imgkey/imgkey/resolve"
)

// maxPullDelay caps the pause between two pulls, since the default of --retry-delay is meant for builds.
const maxPullDelay = 10 * time.Second

// actionCommand is what action.yml runs. It takes the action's inputs from INPUT_* variables, so that no shell
// ever reads them, and its own flags from the IMGKEY_* ones.
func actionCommand() *cli.Command {
	return &cli.Command{
		Name:   "action",
		Hidden: true,
		Usage:  "do the work of the GitHub action",
		Description: "It reads the inputs of action.yml from INPUT_* variables." +
			example("INPUT_DOCKER_IMAGE_NAME=ci imgkey action"),
		Flags: withProjectFlags(withLazyFlags(
			buildCacheFlag(),
			leaseTimeoutFlag(),
			noBuilderPushFlag(),
			retryDelayFlag(),
			boolFlag(ownGroup, "job", "run the input `run`, once the image is resolved"),
		)...),
		Action: runAction,
	}
}

func runAction(c *cli.Context) error {
	options, err := readOptions(c)
	if err != nil {
		return err
	}
	inputs, err := readActionInputs()
	if err != nil {
		return err
	}
	options = withProjectInputs(options, inputs)

	hasConfig := inputs.hasConfig()
	isOurs := inputs.useCustomRegistry && (hasConfig || inputs.hasScript())
	if !isOurs {
		return passThrough(c, options, inputs)
	}

	options = withImageInputs(options, inputs, hasConfig)
	if err := checkTreeHash(c.Context, options, inputs); err != nil {
		return err
	}
	setScriptVariables(inputs)

	resolver, err := resolve.Open(c.Context, options)
	if err != nil {
		return err
	}
	defer resolver.Close()
	if c.Bool("job") {
		return runJob(c.Context, resolver, actionJob(inputs))
	}
	return resolveForAction(c, resolver, inputs)
}

// withProjectInputs lays over the options those inputs that apply to any image, also one that passes through.
func withProjectInputs(options resolve.Options, inputs actionInputs) resolve.Options {
	options.Dir = inputs.workingDir
	options.CreateRepository = inputs.createRepository
	options.Lazy.Sudo = options.Lazy.Sudo || inputs.sudo
	options.Flags.Bake = inputs.bake
	options.Flags.Compose = inputs.compose
	if len(inputs.readFrom) > 0 {
		options.ReadFrom = strings.Join(inputs.readFrom, ",")
	}
	return options
}

// withImageInputs lays over the options those inputs that say how an image of this repository is built and named.
func withImageInputs(options resolve.Options, inputs actionInputs, hasConfig bool) resolve.Options {
	options.KeyMode = cmp.Or(inputs.keyMode, options.KeyMode)
	options.Flags.BuildCache = cmp.Or(inputs.buildCache, options.Flags.BuildCache)
	options.Flags.Inputs = append(options.Flags.Inputs, inputs.inputs...)
	if !hasConfig {
		options.Flags.Context = inputs.buildDir
		options.Flags.Script = inputs.scriptPath()
		// With no config, nothing else could ask for the layers that a lazy start needs.
		options.Flags.Lazy = inputs.pullLazily || inputs.container && inputs.lazy
	}
	if inputs.registry != "" {
		options.Registry = strings.TrimSuffix(inputs.registry+"/"+inputs.repoName, "/")
	}
	return options
}

// checkTreeHash compares ci-docker-hash with git's hash of the build folder.
func checkTreeHash(ctx context.Context, options resolve.Options, inputs actionInputs) error {
	isWholeReference := strings.HasPrefix(inputs.prefixedName(), options.Registry+"/")
	if inputs.treeHash == "" || isWholeReference {
		return nil
	}
	repo := git.Repo{Dir: filepath.Join(inputs.workingDir, inputs.buildDir)}
	actual := repo.Ask(ctx, "rev-parse", "--verify", "HEAD:./")
	if actual != inputs.treeHash {
		return fmt.Errorf("ci-docker-hash is %q, and the tree hash of %s is %s",
			inputs.treeHash, inputs.buildDir, actual)
	}
	return nil
}

// setScriptVariables sets the variables that the tree-hash step gives to a build script.
func setScriptVariables(inputs actionInputs) {
	_, prefix, _ := strings.Cut(inputs.prefixedName(), ":")
	os.Setenv("REPO_NAME", inputs.repoName)
	os.Setenv("DOCKER_REGISTRY", inputs.registry)
	os.Setenv("CUSTOM_TAG_PREFIX", prefix)
}

func actionJob(inputs actionInputs) resolve.JobRequest {
	return resolve.JobRequest{
		Image:   inputs.prefixedName(),
		Flags:   inputs.runFlags,
		Command: []string{"sh", "-ec", inputs.run},
		Lazy:    inputs.lazy,
		AsMe:    inputs.asMe,
		NoPush:  !inputs.push,
	}
}

func resolveForAction(c *cli.Context, resolver *resolve.Resolver, inputs actionInputs) error {
	request := resolve.Request{
		Images:        strings.Fields(inputs.prefixedName()),
		Force:         inputs.alwaysRebuild,
		MaxAge:        inputs.maxAge,
		OnlyPlatform:  inputs.onlyPlatform,
		NoPush:        !inputs.push,
		KeepPublished: !inputs.forcePush,
		TreeTag:       inputs.treeTag,
		Pin:           inputs.pin,
		BuildTimeout:  inputs.buildTimeout,
		Wait:          inputs.wait,
		LeaseTimeout:  c.Duration("lease-timeout"),
		RetryDelay:    retryDelay(c),
		NoBuilderPush: c.Bool("no-builder-push"),
	}
	logInToECR(c, resolver)

	// A build script may read DOCKER_IMAGE. Any error here comes again from Resolve.
	keys, _ := resolver.Keys(c.Context, request.Images...)
	if len(keys) == 1 {
		os.Setenv("DOCKER_IMAGE", keys[0].Ref)
	}

	results, err := resolver.Resolve(c.Context, request)
	if err != nil {
		return err
	}
	localName := ""
	if inputs.pull {
		if localName, err = pullResolved(c, resolver, inputs, request, results); err != nil {
			return err
		}
	}
	if inputs.container {
		if err := startJobContainer(c.Context, resolver, inputs); err != nil {
			return err
		}
	}
	if err := reportResolved(c, resolver, results); err != nil {
		return err
	}
	return reportLocalName(localName, results)
}

// reportLocalName makes the output docker-image the name by which this runner's scripts start the image.
func reportLocalName(localName string, results []resolve.Result) error {
	if len(results) != 1 {
		return nil
	}
	return actions.SetOutputs(map[string]string{
		"docker-image":    cmp.Or(localName, results[0].Ref),
		"published-image": results[0].Ref,
	})
}

// pullResolved brings the resolved images into the engine. For one that it pulls lazily, it returns the local name.
func pullResolved(
	c *cli.Context, resolver *resolve.Resolver, inputs actionInputs, request resolve.Request, results []resolve.Result,
) (localName string, err error) {
	// A pull would replace an image that was rebuilt and not published with the registry's older one.
	rebuiltOnlyHere := request.Force && (request.NoPush || request.KeepPublished)
	var pulled []resolve.Result
	switch {
	case rebuiltOnlyHere:
	case inputs.pullLazily:
		pulled, err = resolver.PullLazily(c.Context, resolve.LazyPull{Images: request.Images, NoPush: request.NoPush})
	default:
		pulled, err = resolver.Pull(c.Context, request.Images...)
	}
	switch {
	case err != nil:
		return "", err
	case len(pulled) == 1 && pulled[0].Lazy:
		return pulled[0].Ref, nil
	case request.Pin:
		// The engine has the layers already, but knows the digest only after a pull of its own.
		return "", dockerPull(c, results[0].Ref)
	default:
		return "", nil
	}
}

// passThrough gives back, as it is, a name that is not this repository's to build.
func passThrough(c *cli.Context, options resolve.Options, inputs actionInputs) error {
	if inputs.run != "" || inputs.container {
		return fault.Invalid("the inputs run and container need an image of this repository, " +
			"and there is no imgkey.yaml or build script")
	}
	logOf(c).Infof("the name passes through: there is no imgkey.yaml or build script, or the custom registry is off")

	host, _, _ := strings.Cut(inputs.imageName, "/")
	if strings.Contains(host, ".dkr.ecr") {
		options.Registry = host
		if resolver, err := resolve.Open(c.Context, options); err == nil {
			defer resolver.Close()
			logInToECR(c, resolver)
		}
	}
	if inputs.pull {
		if err := dockerPullWithRetries(c, inputs.imageName); err != nil {
			return err
		}
	}
	return actions.SetOutputs(map[string]string{
		"docker-image":    inputs.imageName,
		"published-image": inputs.imageName,
		"status":          "skipped",
	})
}

// logInToECR only warns if it fails, since imgkey's own requests do not need docker's login.
func logInToECR(c *cli.Context, resolver *resolve.Resolver) {
	if err := resolver.LogInDocker(c.Context); err != nil {
		logOf(c).Warnf("docker is not logged in to ECR: %v", err)
	}
}

func dockerPullWithRetries(c *cli.Context, ref string) error {
	delay := min(maxPullDelay, c.Duration("retry-delay"))
	for attempt := 1; ; attempt++ {
		err := dockerPull(c, ref)
		if err == nil || attempt == resolve.DefaultBuildAttempts {
			return err
		}
		if proc.Sleep(c.Context, delay) != nil {
			return err // It was interrupted.
		}
	}
}

func dockerPull(c *cli.Context, ref string) error {
	log := logOf(c).Build("docker pull", false)
	pull := exec.CommandContext(c.Context, dockerapi.Command(), "pull", "--", ref)
	pull.Stdout = log
	pull.Stderr = log
	err := pull.Run()
	log.End(err != nil)
	return err
}
