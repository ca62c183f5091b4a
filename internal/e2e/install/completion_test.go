//go:build testbed

// Package install_test installs imgkey in each way that the docs give, and runs it outside its checkout.
package install_test

import (
	"os"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestCompletion(t *testing.T) {
	m := testbed.NewMachine(t)
	m.Write(testbed.Files{"imgkey.yaml": "images: {torch: {matrix: {v: [a, b]}, variant: '{{.Matrix.v}}'}}", ".ci/docker/Dockerfile": "FROM scratch"})
	drivers := map[string]string{
		"bash": `source <(imgkey completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}; _imgkey; printf '%s\n' "${COMPREPLY[@]}"`,
		"zsh":  `compdef() { :; }; compadd() { print -l -- ${(P)2} }; source <(imgkey completion zsh); words=(${=LINE}); CURRENT=$#words; _imgkey`,
		"fish": `imgkey completion fish | source; complete -C "$LINE"`,
	}
	for line, want := range map[string]string{"imgkey res": "resolve", "imgkey resolve --no-p": "--no-push", "imgkey pull tor": "torch\ntorch:a\ntorch:b"} {
		m.Setenv("LINE", line)
		for shell, driver := range drivers {
			if got := m.Output(shell, "-c", driver); got != want {
				t.Errorf("%s completes %q with %q, want %q", shell, line, got, want)
			}
		}
	}
}
