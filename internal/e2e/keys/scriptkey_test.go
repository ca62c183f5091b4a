package keys_test

import "testing"

func TestAScriptsKeyCoversWhatItVisiblyReads(t *testing.T) {
	for name, script := range map[string]string{
		"copy":              "cp ../../deps/pin .",
		"folder":            "cp -r ../../deps/ ./deps",
		"destination first": "cp -t . ../../deps/pin",
		"glob":              "cp ../../deps/p* .",
		"substitution":      `docker build --build-arg "V=$(cat ../../deps/pin)" .`,
		"redirection":       "read -r V <../../deps/pin",
		"own folder":        `HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd); cp "$HERE/../../deps/pin" .`,
		"top of git":        `cp "$(git rev-parse --show-toplevel)/deps/pin" .`,
		"loop":              `for f in pin absent; do cp "../../deps/$f" .; done`,
		"case":              `case $1 in a) F=absent ;; b) F=pin ;; esac; cp ../../deps/$F .`,
		"cd":                "pushd ../../deps; cat pin; popd",
		"cd in a branch":    `if [ "$1" = a ]; then cd /tmp; else cd .; fi; cp ../../deps/pin .`,
		"sourced":           "source ./helper.sh",
		"function":          "fetch() { cp ../../deps/pin .; }; fetch",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := project(t, files{
				"build.sh":  "#!/bin/bash\n# cp ../../unread .\necho cp ../../unread .\n" + script + "\n",
				"helper.sh": map[bool]string{true: "cat ../../deps/pin"}[name == "sourced"], "../../deps/pin": "1", "../../unread": "1",
			})
			before := keyOf(m, "a")
			holds(t, m.Output("imgkey", "explain", "a"), "reads", "deps/pin")
			m.Write(files{"unread": "2"})
			equal(t, "the key after an unread file changed", keyOf(m, "a"), before)
			m.Write(files{"deps/pin": "2"})
			differ(t, "the key", before, keyOf(m, "a"))
		})
	}
}

func TestAScriptsKeyCoversItsNameInputsAndVariables(t *testing.T) {
	t.Parallel()
	m := project(t, files{"build.sh": "#!/bin/sh\ncd ../..\npython3 tool.py\n", "../../tool.py": "", "../../data/a": "1"})
	m.Imgkey("key").Exits(2, "needs the image's name")
	m.Imgkey("explain", "a").Exits(0, "build.sh:3", "`inputs`")
	differ(t, "under another name, the key", keyOf(m, "gcc"), keyOf(m, "gcc-aarch64"))
	m.Write(files{"imgkey.yaml": "images: {a: {script: .ci/docker/build.sh, inputs: [data], env: [CUDA]}}"})
	for what, edit := range map[string]func(){
		"an input":     func() { m.Write(files{"data/b": ""}) },
		"a variable":   func() { m.Setenv("CUDA", "private") },
		"a folder pin": func() { m.Write(inFolder(files{"pins/torch.txt": "1"})) },
	} {
		before := keyOf(m)
		edit()
		differ(t, "after a change of "+what+", the key", before, keyOf(m))
	}
	lacks(t, m.Output("imgkey", "explain", "--raw"), "private")
}

func TestWhatAScriptLeavesBehindIsNoInput(t *testing.T) {
	t.Parallel()
	m := project(t, files{
		"build.sh":  "#!/bin/sh\ncp ../../pin .\ncp -r ../../arm ./arm\n[ $1 = a ] && cp ../../extra .\ndate +%N >stamp\n",
		"../../pin": "1", "../../arm/deep/x": "1", "../../extra": "1",
	})
	before := keyOf(m, "a")
	m.Sh("cd .ci/docker; ./build.sh a")
	equal(t, "the key after a run by hand", keyOf(m, "a"), before)
}

// Each script may write over the file, and may just as well build from it.
func TestAFileThatAScriptMayReplaceIsAnInput(t *testing.T) {
	for name, script := range map[string]string{
		"copied for one name":  "if [ $1 = gpu ]; then cp ../../common/Dockerfile .; fi",
		"written for one name": "[ $1 = gpu ] && echo FROM scratch >Dockerfile",
		"rewritten":            "sed s/a/b/ Dockerfile >tmp; cat tmp >Dockerfile",
		"namesake in a folder": "cp -r ../../common .",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := project(t, files{"build.sh": "#!/bin/sh\n" + script, "Dockerfile": "1", "../../common/Dockerfile": "0"})
			before := keyOf(m, "cpu")
			m.Write(inFolder(files{"Dockerfile": "2"}))
			differ(t, "the key", before, keyOf(m, "cpu"))
		})
	}
}
