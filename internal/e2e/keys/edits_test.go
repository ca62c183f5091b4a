package keys_test

import (
	"strings"
	"testing"
)

const (
	scratch = "FROM scratch\n"
	onBase  = "FROM images.invalid/os:9\n"
)

// sample is the context of every case of edits.
var sample = files{
	"one": "1\n", "two": "2\n", "notes.md": "n\n", "lib/x.py": "x\n", "lib/x.md": "m\n", "lib/deep/y.py": "y\n",
	"lib/now": "-> x.py", "alias": "-> lib/x.py", "folder-alias": "-> lib/deep", "../../deps/pin": "p\n", "../../other/pin": "q\n",
}

// edits holds one build each, with shell commands that must change its key and others that must not.
// A command runs in the context; one that starts with -- is flags to add instead.
var edits = []struct {
	name, dockerfile, setup, flags string
	changes, keeps                 []string
}{
	{
		name: "file", dockerfile: scratch + "COPY one /\n",
		changes: []string{
			"cp -p one old; echo 9 >one; touch -r old one", "chmod +x one", "chmod 600 one", "chmod u+s one", "echo USER 1 >>Dockerfile", "--platform arm64",
			"--build-arg SOURCE_DATE_EPOCH=5", "--build-arg BUILDKIT_MULTI_PLATFORM=1", "sed -i '1i # syntax=images.invalid/front:1' Dockerfile",
		},
		keeps: []string{
			"touch -d 1999-09-09 one; chmod 664 one", "chmod -R go= .", "echo more >>notes.md", "echo '# remark' >>Dockerfile", "sed -i s/COPY/copy/ Dockerfile",
			"--build-arg RUN_ID=7", "--build-arg https_proxy=http://proxy.invalid", "--platform linux/x86_64", "--registry images.invalid/team", "--network none",
		},
	},
	{
		name: "folder", dockerfile: scratch + "COPY lib /lib\n", setup: "git init -q ../..; echo '*.py' >../../.gitignore",
		changes: []string{"mv lib/x.md lib/z.md", "mkdir lib/empty", "ln -sfn x.md lib/now", "echo >>lib/deep/y.py", `touch lib/$'a\nb'`, "chmod 700 lib/deep", "chmod +t lib/deep", "mkfifo lib/pipe"},
		keeps:   []string{"chmod 700 lib", "chmod -R g+w .", "find . -type d | xargs chmod g+s", "touch library"},
	},
	{
		name: "a mode that the Dockerfile sets", dockerfile: scratch + "COPY --chmod=640 one lib /x/\nCOPY lib/deep /y\nCOPY --chmod=u+x two /\n",
		changes: []string{"chmod 600 lib/deep/y.py", "chmod 600 two"}, keeps: []string{"chmod 600 one lib/x.py"},
	},
	{
		name: "links", dockerfile: scratch + "COPY alias folder-alias /x/\n",
		changes: []string{"echo >>lib/x.py", "touch lib/deep/new"}, keeps: []string{"echo >>lib/x.md"},
	},
	{
		name: "globs", dockerfile: scratch + "COPY one gpu-*.txt l?b/*.py /x/\n",
		changes: []string{"touch gpu-a.txt", "echo >>lib/x.py"}, keeps: []string{"touch cpu-a.txt", "echo >>lib/deep/y.py"},
	},
	{
		name: "a glob follows no link", dockerfile: scratch + "COPY one */y.py /x/\n",
		changes: []string{"touch lib/y.py"}, keeps: []string{"echo >>lib/deep/y.py"},
	},
	{
		name: "ignore rules", dockerfile: scratch + "COPY . \\\n /x\n", setup: `printf '**/*.md\nlib\n!lib/deep/y.py\nDockerfile\n.dockerignore\n' >.dockerignore`,
		changes: []string{"echo >>lib/deep/y.py", "echo USER 1 >>Dockerfile"},
		keeps:   []string{"echo >>lib/x.py", "echo >>notes.md", `sed -i 's/$/\r/;1s/^/\xef\xbb\xbf/' Dockerfile .dockerignore`},
	},
	{
		name: "the Dockerfile's own ignore file", dockerfile: scratch + "COPY lib /x\n", setup: "echo lib/x.py >.dockerignore; echo lib/x.md >Dockerfile.dockerignore",
		changes: []string{"echo >>lib/x.py"}, keeps: []string{"echo >>lib/x.md"},
	},
	{
		name: "Dockerfile outside", dockerfile: scratch + "COPY one /\n", setup: "cp Dockerfile ../Outer", flags: "-f .ci/Outer",
		changes: []string{"echo USER 1 >>../Outer"}, keeps: []string{"echo USER 1 >>Dockerfile"},
	},
	{
		name: "exclude", dockerfile: scratch + "COPY --exclude=*.md lib /a\nCOPY --exclude=*.md li* /b\n",
		changes: []string{"echo >>lib/x.py", "touch lib/deep/z.md"}, keeps: []string{"echo >>lib/x.md"},
	},
	{
		name: "parents", dockerfile: scratch + "COPY --parents lib/./**/*.py /x/\n",
		changes: []string{"echo >>lib/x.py", "echo >>lib/deep/y.py"}, keeps: []string{"echo >>lib/x.md"},
	},
	{
		name: "add", dockerfile: scratch + "ADD one https://files.invalid/v1.tgz /x/\n",
		changes: []string{"echo >>one", "sed -i s/v1/v2/ Dockerfile"}, keeps: []string{"echo >>two"},
	},
	{
		name: "args", dockerfile: onBase + "ARG CC=gcc\nARG SM\nRUN env\n", flags: "--build-arg SM=70,80",
		changes: []string{"--build-arg CC=", "--build-arg CC=clang", "--build-arg SM=70,90", "sed -i s/os:9/os:10/ Dockerfile"},
		keeps:   []string{"--build-arg CC=gcc", "--build-arg CC=gcc --build-arg SM=70,80"},
	},
	{
		name: "path from a variable", dockerfile: scratch + "ARG N=one\nENV P=./$N\nCOPY $P /\n", flags: "--build-arg N=two",
		changes: []string{"echo >>two"}, keeps: []string{"echo >>one"},
	},
	{
		name: "path from the base's variable", dockerfile: onBase + "COPY lib/${KIND}.py /\n",
		changes: []string{"echo >>lib/x.py", "echo >>lib/deep/y.py"}, keeps: []string{"echo >>one"},
	},
	{name: "mount of everything", dockerfile: onBase + "RUN --mount=target=/s true\n", changes: []string{"echo >>lib/deep/y.py"}},
	{
		name: "mounts", dockerfile: onBase + "RUN --mount=source=lib,target=/s --mount=type=cache,target=/c --mount=type=secret,id=s echo 'p q'\n",
		flags:   "--secret id=s,src=.ci/docker/two",
		changes: []string{"echo >>lib/x.py", "sed -i 's/p q/p  q/' Dockerfile"}, keeps: []string{"echo >>one", "echo >>two"},
	},
	{
		name: "heredoc", dockerfile: scratch + "COPY <<TEXT /t\n# $HOME\nTEXT\n",
		changes: []string{"sed -i 's/^# /#  /' Dockerfile", `sed -i 's/<<TEXT/<<"TEXT"/' Dockerfile`},
	},
	{name: "trigger", dockerfile: "FROM scratch AS t\nONBUILD COPY one /\nFROM t\n", changes: []string{"echo >>one"}, keeps: []string{"echo >>two"}},
	{
		name: "stages", dockerfile: "FROM scratch AS left\nCOPY one /f\nFROM scratch AS right\nCOPY two /f\nFROM scratch AS idle\nCOPY notes.md /\nFROM left\nCOPY --from=right /f /g\nCOPY --from=1 /f /h\n",
		changes: []string{"echo >>two", "sed -i '1i FROM scratch' Dockerfile", "--target left"},
		keeps:   []string{"sed -i 's/left/port/;s/right/starboard/' Dockerfile", "sed -i s/from=1/from=right/ Dockerfile", "rm notes.md; sed -i s/notes/gone/ Dockerfile"},
	},
	{
		name: "stage chosen by an arg", dockerfile: "ARG S=a\nFROM scratch AS a\nCOPY one /\nFROM scratch AS b\nCOPY two /\nFROM $S\n", flags: "--build-arg S=b",
		changes: []string{"echo >>two"}, keeps: []string{"echo >>one"},
	},
	{
		name: "named contexts", dockerfile: scratch + "COPY --from=a pin /a\nCOPY --from=b pin /b\n", flags: "--build-context a=deps --build-context b=other",
		changes: []string{"echo >>../../deps/pin", "--build-context a=other --build-context b=deps"},
		keeps:   []string{"touch ../../deps/unread", "--build-context unused=deps"},
	},
	{
		name: "include", dockerfile: scratch + "COPY deps/pin moved /x/\n",
		setup:   "echo deps >.dockerignore; echo 'images: {ci: {include: [deps/pin, {from: other/pin, to: moved}]}}' >../../imgkey.yaml",
		changes: []string{"echo >>../../deps/pin", "chmod +x ../../other/pin"},
		keeps:   []string{"touch ../../deps/unread", "echo hidden >moved", "sed -i s/ci:/renamed:/ ../../imgkey.yaml"},
	},
	{
		name: "config", dockerfile: scratch + "ARG PY\nARG PIN\n",
		setup:   `printf 'images:\n  ci:\n    args:\n      PY: 3.10\n      PIN: "{{file \\"deps/pin\\"}}"\n' >../../imgkey.yaml`,
		changes: []string{"sed -i s/3.10/3.1/ ../../imgkey.yaml", "echo r >../../deps/pin"},
		keeps:   []string{"--build-arg PY=3.10", `sed -i 's/$/\r/;1s/^/\xef\xbb\xbf/' ../../imgkey.yaml ../../deps/pin`},
	},
}

func TestTheKeyFollowsWhatTheBuildReads(t *testing.T) {
	for _, c := range edits {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := project(t, sample)
			m.Write(inFolder(files{"Dockerfile": c.dockerfile}))
			m.Sh("cd .ci/docker\n" + c.setup)
			before := keyOf(m, strings.Fields(c.flags)...)
			// Each edit is made in a copy, which also shows that the checkout's path does not count.
			after := func(edit string) string {
				if strings.HasPrefix(edit, "--") {
					return keyOf(m, strings.Fields(c.flags+" "+edit)...)
				}
				m.Sh("rm -rf ../copy; cp -a . ../copy; cd ../copy/.ci/docker\n" + edit)
				return keyOf(m.In(m.Dir+"/../copy"), strings.Fields(c.flags)...)
			}
			for _, edit := range c.changes {
				differ(t, "after `"+edit+"` the key", before, after(edit))
			}
			for _, edit := range append(c.keeps, "true") {
				equal(t, "the key after `"+edit+"`", after(edit), before)
			}
		})
	}
}
