package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// maxInputMinutes keeps a number of minutes far from overflowing a time.Duration.
const maxInputMinutes = 1e6

// actionInputs are the inputs of action.yml, which describes each.
type actionInputs struct {
	// Which image.
	imageName  string
	tagPrefix  string
	workingDir string
	buildDir   string
	script     string   // in buildDir
	inputs     []string // of the script
	bake       []string
	compose    []string
	keyMode    resolve.KeyMode
	treeHash   string

	// Where it is kept.
	useCustomRegistry bool
	registry          string
	repoName          string
	readFrom          []string
	createRepository  bool

	// How to resolve it.
	alwaysRebuild bool
	maxAge        time.Duration
	onlyPlatform  string
	buildCache    string
	buildTimeout  time.Duration
	wait          time.Duration
	push          bool
	forcePush     bool
	treeTag       bool
	pin           bool
	pull          bool
	pullLazily    bool

	// What to run in it.
	container bool
	sudo      bool
	run       string
	runFlags  []string
	lazy      bool
	asMe      bool
}

// readActionInputs reads the INPUT_* variables, and returns an error for the first that is wrong.
func readActionInputs() (actionInputs, error) {
	maxAge, err := resolve.ParseAge("the input max-age", input("max-age"))
	if err != nil {
		return actionInputs{}, err
	}

	var parser inputParser
	inputs := actionInputs{
		imageName:  input("docker-image-name"),
		tagPrefix:  input("custom-tag-prefix"),
		workingDir: input("working-directory"),
		buildDir:   cmp.Or(input("docker-build-dir"), ".ci/docker"),
		script:     cmp.Or(input("docker-build-script"), "build.sh"),
		inputs:     strings.Fields(input("inputs")),
		bake:       strings.Fields(input("bake")),
		compose:    strings.Fields(input("compose")),
		keyMode:    resolve.KeyMode(input("key-mode")),
		treeHash:   input("ci-docker-hash"),

		registry:         input("docker-registry"),
		repoName:         input("repo-name"),
		readFrom:         strings.Fields(input("read-from")),
		createRepository: parser.strictBool("create-repository"),

		alwaysRebuild: looseBool("always-rebuild"),
		maxAge:        maxAge,
		onlyPlatform:  input("only-platform"),
		buildCache:    input("build-cache"),
		push:          parser.strictBool("push"),
		forcePush:     parser.strictBool("force-push"),
		treeTag:       parser.strictBool("tree-tag"),
		pin:           parser.strictBool("pin"),
		buildTimeout:  parser.minutes("docker-build-timeout-minutes"),
		wait:          parser.minutes("wait-minutes"),

		useCustomRegistry: input("use-custom-docker-registry") == "" || parser.strictBool("use-custom-docker-registry"),

		container: parser.strictBool("container"),
		sudo:      looseBool("sudo"),
		run:       input("run"),
		runFlags:  strings.Fields(input("run-flags")),
		lazy:      looseBool("lazy"),
		asMe:      looseBool("as-me"),
	}
	inputs.pull, inputs.pullLazily = parser.pull()
	if parser.err != nil {
		return actionInputs{}, parser.err
	}
	if input("tree-tag") == "" {
		// A repository with no config comes from the tree-hash step, and other jobs may still look for that tag.
		inputs.treeTag = !inputs.hasConfig()
	}
	if input("sudo") == "" {
		// These two are for GitHub's own runners, which are not root.
		inputs.sudo = inputs.pullLazily || inputs.container
	}
	if inputs.imageName == "" {
		return actionInputs{}, fault.Invalid("the input docker-image-name is required")
	}
	return inputs, nil
}

// prefixedName returns the image as NAME or NAME:PREFIX. A prefix in the name wins over custom-tag-prefix.
func (in actionInputs) prefixedName() string {
	if in.tagPrefix == "" || strings.Contains(in.imageName, ":") {
		return in.imageName
	}
	return in.imageName + ":" + in.tagPrefix
}

// scriptPath returns the path of the build script from the working directory.
func (in actionInputs) scriptPath() string {
	return filepath.Join(in.buildDir, in.script)
}

// hasScript reports whether the build script exists.
func (in actionInputs) hasScript() bool {
	return isFile(filepath.Join(in.workingDir, in.scriptPath()))
}

// hasConfig reports whether imgkey.yaml, a bake file or a compose file describes the images.
func (in actionInputs) hasConfig() bool {
	has := func(name string) bool { return isFile(filepath.Join(in.workingDir, name)) }
	return len(in.bake) > 0 || len(in.compose) > 0 || has("imgkey.yaml") || has("imgkey.yml")
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// input returns the text of an input.
func input(name string) string {
	variable := "INPUT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	return strings.TrimSpace(os.Getenv(variable))
}

// looseBool reads anything but a plain no as true, because the tree-hash step does so for always-rebuild.
func looseBool(name string) bool {
	switch strings.ToLower(input(name)) {
	case "", "false", "no", "off", "0":
		return false
	default:
		return true
	}
}

// inputParser reads the inputs that can be wrong. Like bufio.Scanner, it keeps the first error.
type inputParser struct {
	err error
}

// strictBool is for an input that lets the action write, where a typo must not count as true.
func (p *inputParser) strictBool(name string) bool {
	value := strings.ToLower(input(name))
	if value != "true" && looseBool(name) {
		p.refuse(name, value, "true or false")
	}
	return value == "true"
}

func (p *inputParser) pull() (pull, lazily bool) {
	value := strings.ToLower(input("pull"))
	if value != "true" && value != "lazy" && looseBool("pull") {
		p.refuse("pull", value, "true, lazy or false")
	}
	return looseBool("pull"), value == "lazy"
}

func (p *inputParser) minutes(name string) time.Duration {
	value := input(name)
	if value == "" {
		return 0
	}
	minutes, err := strconv.ParseFloat(value, 32)
	inRange := minutes >= 0 && minutes < maxInputMinutes // NaN is not.
	if err != nil || !inRange {
		p.refuse(name, value, "a number of minutes")
		return 0
	}
	return time.Duration(minutes * float64(time.Minute))
}

func (p *inputParser) refuse(name, value, expected string) {
	if p.err == nil {
		p.err = fault.Invalid("the input %s is %q: it takes %s", name, value, expected)
	}
}
