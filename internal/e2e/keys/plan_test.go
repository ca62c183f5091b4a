//go:build testbed

package keys_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAMissSaysWhyOnAFreshShallowClone(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	m := project(t, files{"Dockerfile": scratch + "ARG CUDA_VERSION\nCOPY requirements.txt /\n"})
	config := "registry: " + registry.Host + "\nimages: {ci: {include: [requirements.txt], args: {CUDA_VERSION: 12.1}}}"
	m.Commit(files{"imgkey.yaml": config, "requirements.txt": "1"})
	first := m.Imgkey("resolve", "--json").Exits(0, "first build").Is("built")
	m.Commit(files{"imgkey.yaml": strings.Replace(config, "12.1}", "12.4}", 1), "requirements.txt": "2"})

	fresh, changes := shallowClone(t, m), []string{"arg CUDA_VERSION 12.1 → 12.4", "requirements.txt changed"}
	fresh.Imgkey("resolve", "--no-build").Exits(3, changes...)
	equal(t, "what plan says beside its table", fresh.Imgkey("plan").OK().Prints(changes...).Stderr, "")
	for _, against := range []string{first.Ref, "last", registry.Host + "/ci@" + first.Digest} {
		equal(t, "against "+against, fresh.Output("imgkey", "explain", "--against", against), strings.Join(changes, "\n"))
	}
	fresh.Imgkey("explain", "--against", "HEAD~1").Exits(2, "shallow")
	fresh.Imgkey("explain", "--against", registry.Host+"/ci:absent").Exits(2, "no image")
	fresh.Imgkey("explain", "--against", registry.PushBusybox(t)).Exits(2, "records no inputs")
}

const family = `
matrices: {cudas: {cuda: [11.8, 12.10]}}
images:
  base: {context: base, matrix: cudas, variant: "cu{{.Matrix.cuda}}", args: {CUDA: "{{.Matrix.cuda}}"}}
  extras: {context: extras, matrix: cudas, variant: "cu{{.Matrix.cuda}}", contexts: {base: "image:base:cu{{.Matrix.cuda}}"}}
`

// planned runs plan as a step, and returns its outputs with each matrix cut down to its images and values.
func planned(t *testing.T, m *testbed.Machine, args ...string) map[string]string {
	t.Helper()
	m.Write(files{"../output": ""})
	m.Setenv("GITHUB_OUTPUT", m.Dir+"/../output")
	printed := m.Output("imgkey", append([]string{"plan", "--matrix"}, args...)...)
	equal(t, "what --matrix prints", printed+"\n", testbed.Read(t, m.Dir, "../output"))
	outputs := readOutputs(printed)
	for name, value := range outputs {
		if strings.HasPrefix(name, "matrix-") {
			var matrix struct {
				Include []struct {
					Image  string
					Values map[string]string
				}
			}
			testbed.Check(t, json.Unmarshal([]byte(value), &matrix))
			outputs[name] = ""
			for _, cell := range matrix.Include {
				outputs[name] += cell.Image + "=" + cell.Values["cuda"] + ";"
			}
		}
	}
	return outputs
}

func TestPlanGivesTheMissesByDepth(t *testing.T) {
	t.Parallel()
	proxy, m := testbed.StartProxy(t, testbed.StartRegistry(t)), testbed.NewMachine(t)
	m.Setenv("IMGKEY_REGISTRY", proxy.Host)
	m.Commit(files{"imgkey.yaml": family, "base/Dockerfile": scratch + "ARG CUDA\nCOPY Dockerfile /\n", "extras/Dockerfile": "FROM base\n"})
	m.Imgkey("resolve", "base:cu11.8").OK()
	proxy.Requests()

	equal(t, "all", planned(t, m), map[string]string{
		"any": "true", "any-0": "true", "any-1": "true",
		"matrix-0": "base:cu12.10=12.10;", "matrix-1": "extras:cu11.8=11.8;extras:cu12.10=12.10;",
	})
	equal(t, "a child with its missing parent", planned(t, m, "extras:cu12.10")["matrix-0"], "base:cu12.10=12.10;")
	equal(t, "a hit", planned(t, m, "base:cu11.8"), map[string]string{"any": "false", "any-0": "false", "matrix-0": ""})
	lacks(t, strings.Join(proxy.Requests(), "\n"), "PUT", "POST")

	equal(t, "since no change", planned(t, m, "--since", "HEAD")["any"], "false")
	m.Commit(files{"extras/Dockerfile": "FROM base\nUSER 1\n"})
	equal(t, "since a child's change", planned(t, m, "--since", "HEAD~"), map[string]string{
		"any": "true", "any-0": "false", "any-1": "true", "matrix-0": "", "matrix-1": "extras:cu11.8=11.8;extras:cu12.10=12.10;",
	})
	m.Commit(files{"imgkey.yaml": strings.Replace(family, "11.8", "13.0", 1)})
	equal(t, "since a new cell", planned(t, m, "--since", "HEAD~")["matrix-0"], "base:cu13.0=13.0;")
	equal(t, "requests of --since", proxy.Requests(), nil)

	m.Imgkey("plan", "--registry", testbed.FreeAddress(), "--timeout", "1s").Exits(4)
}

func TestABasesTriggerNeedsItsFilesIncluded(t *testing.T) {
	t.Parallel()
	registry, m := testbed.StartRegistry(t), testbed.NewMachine(t).With(testbed.SharedEngine(t))
	m.Setenv("IMGKEY_REGISTRY", registry.Host)
	m.Write(files{"base/Dockerfile": "FROM " + registry.PushBusybox(t) + "\nONBUILD COPY conf /conf\n"})
	base := m.Output("imgkey", "resolve", "base", "--context", "base")
	m.Write(inFolder(files{"Dockerfile": "FROM " + base + "\nCOPY conf/a /a\n", "conf/a": "a", "conf/b": "b"}))
	m.Imgkey("resolve").Exits(1, "ONBUILD COPY conf /conf", "conf/b", "include")
	m.Write(files{"imgkey.yaml": "images: {ci: {include: [.ci/docker/conf], compression: gzip}}"})
	equal(t, "the trigger's file", fileIn(m, m.Output("imgkey", "resolve"), "conf/b"), "b")
}

func TestTheBuilderGetsIncludedFilesThatTheContextIgnores(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": scratch + "WORKDIR /w\nCOPY . .\n", ".dockerignore": "*.txt\n", "hidden.txt": "", "../../wanted.txt": "w"}).With(testbed.SharedEngine(t))
	m.Write(files{"imgkey.yaml": "registry: " + testbed.StartRegistry(t).Host + "\nimages: {ci: {include: [wanted.txt], compression: gzip}}"})
	listing := m.Sh("crane export " + m.Output("imgkey", "resolve") + " - | tar -t")
	holds(t, listing, "w/wanted.txt")
	lacks(t, listing, "hidden.txt")
}
