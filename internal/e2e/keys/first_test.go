package keys_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestARootDockerfileHasOneKeyInEveryClone(t *testing.T) {
	t.Parallel()
	m, other := testbed.NewMachine(t), testbed.NewMachine(t)
	m.Commit(files{"Dockerfile": scratch + "COPY . /src\n", ".ci/docker/README": "No Dockerfile is here."})
	m.Imgkey("init").OK()
	m.Commit(nil)
	other.Git("clone", "-q", m.Dir, ".")
	equal(t, "the key after init", keyOf(other), keyOf(m))

	for _, clone := range []*testbed.Machine{m, other} {
		clone.Sh("rm -r imgkey.yaml .ci")
	}
	equal(t, "the key with -f", keyOf(other, "-f", "Dockerfile"), keyOf(m, "-f", "Dockerfile"))
	m.Imgkey("explain", "--context", ".").Exits(0, "the build reads .git")
}

func withBuildScript(t *testing.T, lines ...string) *testbed.Machine {
	t.Helper()
	m := testbed.NewMachine(t)
	m.Commit(files{
		".ci/docker/build.sh": "#!/bin/bash\nname=$1; shift\n" + strings.Join(lines, "\n"), "build/o": "1", "docker/o": "1", "base/o": "1",
		".ci/docker/ubuntu/Dockerfile": scratch + "ARG V\n", ".ci/docker/lint/Dockerfile": scratch + "ENV LINT=1\n",
	})
	return m
}

// The script has the habits of PyTorch's own.
func TestInitConvertsAScriptThatTakesAnyName(t *testing.T) {
	t.Parallel()
	m := withBuildScript(t,
		`tag=$(echo "$name" | awk -F: '{print $2}'); os=ubuntu; file=$os/Dockerfile`,
		`if [[ $name == *lint* ]]; then file=lint/Dockerfile; fi`,
		`case $tag in small) V=1 ;; big) V=2 ;; the-linter) ;; *) V=guessed ;; esac`,
		`docker build --build-arg "V=$V" -f "$file" -t scratch-tag "$@" .`,
		`if [ "$os" = ubuntu ] && ! (docker run --rm scratch-tag lsb_release | grep -q ubuntu); then exit 1; fi`)
	m.Imgkey("init", "--yes").Exits(0, "docker run")
	lacks(t, testbed.Read(t, m.Dir, "imgkey.yaml"), "script:", "guessed")
	holds(t, m.Output("imgkey", "explain", "ci-image:big"), "V  2")
	equal(t, "images", len(m.Imgkey("key", "--json").Images()), 3)
}

func TestEveryNameWorksAfterInit(t *testing.T) {
	t.Parallel()
	m := withBuildScript(t, `docker build -f ubuntu/Dockerfile --build-arg "V=$name" "$@" .`)
	m.Imgkey("init", "--yes", "Capital").Exits(2, "nothing is written")
	names := []string{"plain", "ci-image:One", "ci-image:two", "plain"}
	m.Imgkey(append([]string{"init", "--yes"}, names...)...).OK()
	for _, name := range names {
		holds(t, m.Output("imgkey", "explain", name), "V  "+name)
	}
}

func TestAWordThatIsNoPathIsNotInTheKey(t *testing.T) {
	t.Parallel()
	m := withBuildScript(t, "cd ../..", `[ "$name" = base ] || echo "$name" | grep -q build`, `docker buildx build --target base "$@" .ci/docker`)
	before := keyOf(m, "app")
	m.Write(files{"build/o": "2", "docker/o": "2", "base/o": "2"})
	equal(t, "the key", keyOf(m, "app"), before)
}

func TestManyIncludesAndStages(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": scratch + "COPY lib /\n"})
	many := files{"imgkey.yaml": "images: {ci: {include: [{from: 'src/*', to: lib/}]}}"}
	for i := range 3000 {
		many[fmt.Sprint("src/", i)] = ""
	}
	m.Write(many)
	equal(t, "files in the key", strings.Count(m.Output("imgkey", "explain", "--raw"), "\nfile . lib/"), 3000)
	m.Write(files{".ci/docker/Dockerfile": strings.Repeat(scratch, 8000)})
	m.Imgkey("key").Exits(2, "over 1000 stages")
}
