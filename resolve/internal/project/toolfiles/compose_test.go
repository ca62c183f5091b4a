//go:build testbed

package toolfiles_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/toolfiles"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// build is what imgkey and compose must agree on.
type build struct {
	Context, Dockerfile, Target string
	Args, Contexts              map[string]string
	Platforms, Tags, Secret     []string
}

// drawing makes a random compose project.
type drawing struct {
	*rand.Rand
	files testbed.Files
	shell map[string]string
	// defaultPlatform means that a variable may set one. Compose then refuses a service with another.
	defaultPlatform bool
}

func (d drawing) oneOf(choices ...string) string {
	return choices[d.IntN(len(choices))]
}

func (d drawing) maybe(text string) string {
	return d.oneOf(text, "")
}

// service returns the settings of one that builds.
func (d drawing) service() string {
	platform := d.maybe("    platform: linux/" + d.oneOf("arm64", "${ARCH:-s390x}") + "\n")
	if d.defaultPlatform {
		platform = ""
	}
	return "    build:\n      context: " + d.oneOf(".", "./sub", "${WHERE:-.}") + "\n" +
		d.maybe("      dockerfile: ci.Dockerfile\n") +
		d.maybe("      target: ${STAGE-last}\n") +
		d.maybe("      args: "+d.oneOf("[V, UNSET]", `{V: "${V:-default}", N: 3.10}`, `["LITERAL=$$V"]`)+"\n") +
		d.maybe("      tags: ['acme/more:${V:-1}']\n") +
		d.maybe("      secrets: "+d.oneOf("[file]", "[{source: variable, target: other}]")+"\n") +
		d.maybe("    image: acme/${COMPOSE_PROJECT_NAME}-"+fmt.Sprint(d.IntN(1000))+"\n") +
		platform +
		d.maybe("    environment: {V: runtime}\n") +
		d.maybe("    env_file: not-in-git.env\n")
}

func draw(seed uint64) drawing {
	d := drawing{Rand: rand.New(rand.NewPCG(seed, 0)), files: testbed.Files{"sub/": ""}, shell: map[string]string{}}
	d.defaultPlatform = seed%3 == 0
	main := d.oneOf("compose.yaml", "docker-compose.yml")
	d.files[main] = d.maybe("name: ${NAME:-named}\n") + d.maybe("include: ['${FOLDER:-inc}/compose.yaml']\n") +
		"secrets: {file: {file: ./token}, variable: {environment: TOKEN}}\nservices:\n" +
		"  a:\n" + d.service() + "  db: {image: db}\n" +
		"  b:\n" + d.service() + d.maybe("    extends: {file: shared/base.yaml, service: base}\n") +
		"  child: {build: {context: ., additional_contexts: {parent: 'service:a', more: ./sub}}}\n"
	d.files["shared/base.yaml"] = "services:\n  base: {extends: deep, build: {args: {BASE: '1'}}}\n  deep:\n" + d.service()
	d.files["inc/compose.yaml"] = d.maybe("include: [nested/compose.yaml]\n") + "services:\n  included:\n" + d.service()
	d.files["inc/nested/compose.yaml"] = "services:\n  nested:\n" + d.service()
	d.files["inc/.env"] = d.maybe("V=of-the-include\n")

	overlay := "services:\n  a:\n" + d.oneOf("    platform: !reset null\n", "    build: !override {context: sub}\n", d.service())
	d.files[d.oneOf("compose.override.yaml", "docker-compose.override.yml", "ci.yaml")] = overlay
	settings := []string{"V=set", "ARCH=riscv64", "STAGE=", "COMPOSE_PROJECT_NAME=other"}
	if d.defaultPlatform {
		settings = append(settings, "DOCKER_DEFAULT_PLATFORM=linux/ppc64le")
	}
	if d.files["ci.yaml"] != "" {
		settings = append(settings, "COMPOSE_FILE="+main+":ci.yaml")
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		switch place := d.oneOf("shell", ".env", ".env", "other.env", "", ""); place {
		case "shell":
			d.shell[name] = value
		case ".env", "other.env":
			d.files[place] += setting + "\n"
		}
	}
	if d.files["other.env"] != "" && d.IntN(2) == 0 {
		d.shell["COMPOSE_ENV_FILES"] = "other.env"
	}
	return d
}

// composesBuilds asks compose what it would have bake build.
func composesBuilds(t *testing.T, m *testbed.Machine) map[string]build {
	t.Helper()
	var printed struct{ Target map[string]build }
	out := strings.ReplaceAll(m.Docker("compose", "build", "--print"), "$${", "${")
	testbed.Check(t, json.Unmarshal([]byte(out), &printed))
	for name, b := range printed.Target {
		for i, secret := range b.Secret {
			b.Secret[i] = strings.NewReplacer(",type=env", "", ",type=file", "").Replace(secret)
		}
		for alias, context := range b.Contexts {
			b.Contexts[alias] = strings.Replace(context, "target:", "image:", 1)
		}
		// bake builds a parent that names no platform for those of its child.
		if name == "a" && b.Platforms == nil {
			b.Platforms = printed.Target["child"].Platforms
		}
		printed.Target[name] = b
	}
	return printed.Target
}

func imgkeysBuilds(t *testing.T, reader toolfiles.Reader, dir string) map[string]build {
	t.Helper()
	files, _ := reader.Discover(t.Context(), dir)
	builds := map[string]build{}
	images, err := reader.Images(t.Context(), files)
	testbed.Check(t, err)
	for _, image := range images {
		testbed.Check(t, image.Refused)
		builds[image.Name] = build{
			Context:    image.Context.Value,
			Dockerfile: image.Dockerfile.Value,
			Target:     image.Target.Value,
			Args:       valuesByName(image.Args),
			Contexts:   valuesByName(image.Contexts),
			Platforms:  values(image.Platforms),
			Tags:       values(image.LocalTags),
			Secret:     testbed.Must(image.Credentials(t.Context())).Secrets,
		}
	}
	return builds
}

func values(texts []config.Text) []string {
	var all []string
	for _, text := range texts {
		all = append(all, text.Value)
	}
	return all
}

func valuesByName(texts map[string]config.Text) map[string]string {
	all := map[string]string{}
	for name, text := range texts {
		all[name] = text.Value
	}
	return all
}

func TestImgkeyBuildsWhatComposeWould(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := draw(seed)
			m := testbed.NewMachine(t)
			m.Write(d.files)
			m.Write(testbed.Files{"Dockerfile": "FROM scratch", "token": ""})
			t.Logf("the shell has %q, and the files are %q", d.shell, d.files)
			for _, name := range slices.Sorted(maps.Keys(d.shell)) {
				m.Setenv(name, d.shell[name])
			}
			want := composesBuilds(t, m)
			testbed.Equal(t, "compose builds something", len(want) >= 3, true)

			for _, asCommit := range []bool{false, true} {
				env := strings.Split(m.Output("env"), "\n")
				reader := toolfiles.Reader{Read: os.ReadFile, Commit: asCommit, Env: env, Memo: &toolfiles.Memo{}}
				if diff := cmp.Diff(want, imgkeysBuilds(t, reader, m.Dir), cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("as a commit: %t (-compose +imgkey):\n%s", asCommit, diff)
				}
			}
		})
	}
}
