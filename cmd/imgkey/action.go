package main

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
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

// actionCommand is what action.yml runs. It takes the action's inputs from INPUT_* variables, so that no shell
// ever reads them, and its own flags from the IMGKEY_* ones.
func actionCommand() *cli.Command {
	return &cli.Command{
		Name:   "action",
		Hidden: true,
		Flags:  withProject(leaseTimeoutFlag(), noBuilderPushFlag(), retryDelayFlag(), toggle("", "job", "run the input `run`, once the image is resolved")),
		Action: runAction,
	}
}

// inputs reads the action's inputs, and keeps the first complaint about one.
type inputs struct{ err error }

func (*inputs) text(name string) string {
	return strings.TrimSpace(os.Getenv("INPUT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))))
}

// on takes any value but a plain no for a yes, as always-rebuild of the tree-hash step does.
func (in *inputs) on(name string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(in.text(name)))
}

// yes is for an input that lets the action write, where a typo must not count.
func (in *inputs) yes(name string) bool {
	value := strings.ToLower(in.text(name))
	if value != "true" && in.on(name) {
		in.err = cmp.Or(in.err, fault.Invalid("the input %s is %q: it takes true or false", name, value))
	}
	return value == "true"
}

func (in *inputs) minutes(name string) time.Duration {
	minutes, err := strconv.ParseFloat(cmp.Or(in.text(name), "0"), 32)
	if err != nil || !(minutes >= 0 && minutes < 1e6) {
		in.err = cmp.Or(in.err, fault.Invalid("the input %s is %q: it takes a number of minutes", name, in.text(name)))
	}
	return time.Duration(minutes * float64(time.Minute))
}

func runAction(c *cli.Context) error {
	in := &inputs{}
	options, err := readOptions(c)
	if err != nil {
		return err
	}
	options.Dir, options.CreateRepository = in.text("working-directory"), in.yes("create-repository")
	name, folder := in.text("docker-image-name"), cmp.Or(in.text("docker-build-dir"), ".ci/docker")
	request := resolve.Request{
		NoPush: !in.yes("push"), Force: in.on("always-rebuild"), KeepPublished: !in.yes("force-push"), TreeTag: in.yes("tree-tag"), Pin: in.yes("pin"),
		BuildTimeout: in.minutes("docker-build-timeout-minutes"), Wait: in.minutes("wait-minutes"),
		LeaseTimeout: c.Duration("lease-timeout"), RetryDelay: max(1, c.Duration("retry-delay")), NoBuilderPush: c.Bool("no-builder-push"),
		OnlyPlatform: in.text("only-platform"),
	}
	options.ReadFrom = cmp.Or(strings.Join(strings.Fields(in.text("read-from")), ","), options.ReadFrom)
	if request.MaxAge, err = resolve.ParseAge("the input max-age", in.text("max-age")); err != nil {
		return err
	}
	custom, pull := in.text("use-custom-docker-registry") == "" || in.yes("use-custom-docker-registry"), in.yes("pull")
	if name == "" {
		in.err = cmp.Or(in.err, fault.Invalid("the input docker-image-name is required"))
	}
	if in.err != nil {
		return in.err
	}

	script := filepath.Join(folder, cmp.Or(in.text("docker-build-script"), "build.sh"))
	options.Flags.Bake, options.Flags.Compose = strings.Fields(in.text("bake")), strings.Fields(in.text("compose"))
	configured := isFile(filepath.Join(options.Dir, "imgkey.yaml")) || len(options.Flags.Bake)+len(options.Flags.Compose) > 0
	if !custom || !configured && !isFile(filepath.Join(options.Dir, script)) {
		if in.text("run") != "" {
			return fault.Invalid("the input run needs an image of this repository, and there is no imgkey.yaml or build script")
		}
		return passThrough(c, options, name, pull)
	}
	options.KeyMode = cmp.Or(resolve.KeyMode(in.text("key-mode")), options.KeyMode)
	if !configured {
		options.Flags.Context, options.Flags.Script = folder, script
		options.KeyMode = cmp.Or(options.KeyMode, resolve.GitTreeKeys)
	}
	if registry := in.text("docker-registry"); registry != "" {
		options.Registry = strings.TrimSuffix(registry+"/"+in.text("repo-name"), "/")
	}
	if prefix := in.text("custom-tag-prefix"); prefix != "" && !strings.Contains(name, ":") {
		name += ":" + prefix
	}
	if want := in.text("ci-docker-hash"); want != "" && !strings.HasPrefix(name, options.Registry+"/") {
		if got := (git.Repo{Dir: filepath.Join(options.Dir, folder)}).Ask(c.Context, "rev-parse", "--verify", "HEAD:./"); got != want {
			return errors.New("ci-docker-hash is " + strconv.Quote(want) + ", and the tree hash of " + folder + " is " + got)
		}
	}
	// The tree-hash step gives these to its script.
	_, prefix, _ := strings.Cut(name, ":")
	for variable, input := range map[string]string{"REPO_NAME": in.text("repo-name"), "DOCKER_REGISTRY": in.text("docker-registry"), "CUSTOM_TAG_PREFIX": prefix} {
		os.Setenv(variable, input)
	}
	if request.Images = strings.Fields(name); c.Bool("job") {
		return runForAction(c, options, resolve.JobRequest{
			Image: name, Flags: strings.Fields(in.text("run-flags")), Command: []string{"sh", "-ec", in.text("run")},
			Lazy: in.on("lazy"), AsMe: in.on("as-me"), NoPush: request.NoPush,
		})
	}
	return resolveForAction(c, options, request, pull)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func resolveForAction(c *cli.Context, options resolve.Options, request resolve.Request, pull bool) error {
	resolver, err := resolve.Open(c.Context, options)
	if err != nil {
		return err
	}
	defer resolver.Close()
	logInToECR(c, resolver)
	if keys, _ := resolver.Keys(c.Context, request.Images...); len(keys) == 1 { // Resolve says what is wrong.
		os.Setenv("DOCKER_IMAGE", keys[0].Ref)
	}
	results, err := resolver.Resolve(c.Context, request)
	// An image that was built here and not published must not give way to the registry's older one.
	keptHere := request.Force && (request.NoPush || request.KeepPublished)
	if err == nil && pull && !keptHere {
		_, err = resolver.Pull(c.Context, request.Images...)
	}
	if err == nil && pull && request.Pin {
		err = dockerPull(c, results[0].Ref) // The engine has the layers, and learns the digest.
	}
	if err != nil {
		return err
	}
	return errors.Join(printRefs(c, results), reportToActions(results), showRefreshes(c, resolver, results))
}

func logInToECR(c *cli.Context, resolver *resolve.Resolver) {
	if err := resolver.LogInDocker(c.Context); err != nil {
		logOf(c).Warnf("docker is not logged in to ECR: %v", err)
	}
}

func runForAction(c *cli.Context, options resolve.Options, request resolve.JobRequest) error {
	resolver, err := resolve.Open(c.Context, options)
	if err != nil {
		return err
	}
	defer resolver.Close()
	return runJob(c.Context, resolver, request)
}

// passThrough hands on a name that is not this repository's to build.
func passThrough(c *cli.Context, options resolve.Options, name string, pull bool) error {
	logOf(c).Infof("the name passes through: there is no imgkey.yaml or build script, or the custom registry is off")
	if host, _, _ := strings.Cut(name, "/"); strings.Contains(host, ".dkr.ecr") {
		options.Registry = host
		if resolver, err := resolve.Open(c.Context, options); err == nil {
			defer resolver.Close()
			logInToECR(c, resolver)
		}
	}
	for attempt := 1; pull; attempt++ {
		err := dockerPull(c, name)
		if err != nil && (attempt == resolve.DefaultBuildAttempts || proc.Sleep(c.Context, min(10*time.Second, c.Duration("retry-delay"))) != nil) {
			return err
		}
		pull = err != nil
	}
	return actions.SetOutputs(map[string]string{"docker-image": name, "status": "skipped"})
}

func dockerPull(c *cli.Context, ref string) error {
	pull := exec.CommandContext(c.Context, dockerapi.Command(), "pull", "--", ref)
	log := logOf(c).Build("docker pull", false)
	pull.Stdout, pull.Stderr = log, log
	err := pull.Run()
	log.End(err != nil)
	return err
}
