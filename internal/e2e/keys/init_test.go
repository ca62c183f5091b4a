package keys_test

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

const listingScript = `#!/bin/bash
set -eu
NAME=$(echo "$1" | sed s/ci-image://)
shift
case "$NAME" in
  gcc | gcc-aarch64) CC=gcc ;;
  lint) CC=clang; cp ../../lint.txt tools.txt ;;
  plain) CC=cc ;;
  docs) exit 0 ;;
  *) echo "no such image" >&2; exit 1 ;;
esac
TORCH=$(cat pins/torch.txt)
cp ../../requirements.txt .
cp -r ../../examples/arm/ ./arm
sudo systemctl restart docker
docker build --no-cache --build-arg "CC=$CC" --build-arg PYTHON=3.10 --build-arg "TORCH=v$TORCH" --build-arg "JOBS=${JOBS:-}" \
  --shm-size=1g --label team=ci -f ubuntu/Dockerfile "$@" .
`

func legacyProject(t *testing.T, script string) *testbed.Machine {
	t.Helper()
	m := project(t, files{
		"build.sh": script, "pins/torch.txt": "2.5.0\n", "README.md": "", "tools.txt": "make\n",
		"ubuntu/Dockerfile":      scratch + "ARG CC\nARG PYTHON\nARG TORCH\nCOPY requirements.txt tools.txt arm /x/\n",
		"../../requirements.txt": "numpy\n", "../../lint.txt": "ruff\n", "../../examples/arm/setup": "1",
	})
	m.Commit(nil)
	return m
}

func TestInitLearnsAScriptsImages(t *testing.T) {
	t.Parallel()
	m := legacyProject(t, listingScript)
	result := m.Imgkey("init", "--yes").Exits(0, "docs stays with the script", "sudo systemctl", "--label team=ci", "$JOBS")
	equal(t, "what it wrote", result.Stdout, "imgkey.yaml")
	equal(t, "the checkout", m.Git("status", "--porcelain"), "?? imgkey.yaml")
	config := testbed.Read(t, m.Dir, "imgkey.yaml")
	holds(t, config, `v{{file ".ci/docker/pins/torch.txt"}}`, "shm-size: 1g")
	lacks(t, config, "2.5.0")
	holds(t, m.Output("imgkey", "explain", "--raw", "gcc"), "platform linux/amd64", "arg PYTHON =3.10", "arg TORCH =v2.5.0", "arg CC =gcc")
	holds(t, m.Output("imgkey", "explain", "--raw", "gcc-aarch64"), "platform linux/arm64")
	equal(t, "the key under the name of one shared repository", keyOf(m, "ci-image:gcc"), keyOf(m, "gcc"))

	for file, touched := range map[string]string{
		".ci/docker/README.md": "", "lint.txt": "lint", ".ci/docker/tools.txt": "gcc plain",
		".ci/docker/pins/torch.txt": "gcc lint plain", "requirements.txt": "gcc lint plain", "examples/arm/new": "gcc lint plain",
	} {
		keys := func() []testbed.Image { return m.Imgkey("key", "--json", "gcc", "lint", "plain").Images() }
		before, changed := keys(), []string{}
		m.Write(files{file: "edited " + file})
		for i, after := range keys() {
			if after.Key != before[i].Key {
				changed = append(changed, after.Name)
			}
		}
		equal(t, "the images that "+file+" touches", strings.Join(changed, " "), touched)
	}
}

func TestInitFreezesNothingThatComesFromAFile(t *testing.T) {
	for name, line := range map[string]string{
		"part of a pin":    "V=$(cut -d. -f1 pins/torch.txt)",
		"digest of a file": "V=$(sha256sum <pins/torch.txt)",
		"condition":        "V=old; if grep -q nightly pins/torch.txt; then V=new; fi",
		"short condition":  "V=old; grep -q nightly pins/torch.txt && V=new",
		"through a value":  `P=$(cat pins/torch.txt); V=$P; [[ $P == 3.* ]] && V=new`,
		"case":             `case $(cat pins/torch.txt) in 3.*) V=new ;; *) V=old ;; esac`,
		"another program":  "V=$(cd ../.. && wc -l <lint.txt && uname)",
		"generated file":   "V=1; rev pins/torch.txt >made.txt",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := legacyProject(t, "#!/bin/bash\nshift\n"+line+"\ndocker build --build-arg \"TORCH=$V\" -f ubuntu/Dockerfile \"$@\" .\n")
			m.Imgkey("init", "--yes", "a").Exits(0, "a stays with the script")
			before := keyOf(m)
			m.Write(inFolder(files{"pins/torch.txt": "3.0.0-nightly\n"}))
			differ(t, "the key", before, keyOf(m))
		})
	}
}

func TestInitRunsNoScriptUnasked(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	m := legacyProject(t, "#!/bin/sh\ntouch "+outside+"/ran\n")
	m.Imgkey("init", "a").Exits(2, "--yes")
	m.Imgkey("init", "--yes").Exits(2, "does not list its images")
	equal(t, "what was written", m.Sh("ls "+outside+"; git status --porcelain"), "")
	legacyProject(t, listingScript).Imgkey("init", "--yes", "gc").Exits(2, `does not know the image "gc"`, "gcc-aarch64")
}

func TestInitDescribesDockerfiles(t *testing.T) {
	t.Parallel()
	m := project(t, files{"ubuntu/Dockerfile": scratch, "Dockerfile.rocm": scratch + "USER 1\n"})
	want := keyOf(m, "-f", ".ci/docker/ubuntu/Dockerfile")
	m.Imgkey("init").OK()
	equal(t, "the key", keyOf(m, "ci-ubuntu"), want)
	differ(t, "the other image's key", want, keyOf(m, "ci-rocm"))
	testbed.NewMachine(t).Imgkey("init").Exits(2, "--recipe")
}

func TestInitNeverOverwrites(t *testing.T) {
	t.Parallel()
	m := project(t, files{"Dockerfile": scratch, "../../requirements.txt": "mine\n"})
	m.Commit(nil)
	m.Imgkey("init", "--recipe", "ci-image").Exits(2, ".ci/docker/Dockerfile")
	m.Imgkey("init", "--recipe", "absent").Exits(2, "no recipe")
	equal(t, "the checkout", m.Git("status", "--porcelain"), "")
	m.Sh("rm -r .ci")
	m.Imgkey("init", "--recipe", "ci-image").Exits(0, "kept your requirements.txt")
	equal(t, "the requirements", testbed.Read(t, m.Dir, "requirements.txt"), "mine\n")
	m.Commit(nil)
	m.Imgkey("init").Exits(2, "overwrites nothing")
	equal(t, "the checkout", m.Git("status", "--porcelain"), "")
}
