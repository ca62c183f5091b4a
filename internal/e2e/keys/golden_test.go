package keys_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/imgkey/imgkey/internal/testbed"
)

var update = flag.Bool("update", false, "rewrite the golden keys, which rebuilds every user's images")

// A golden file is a project, and last the text that is hashed for its image ci.
func TestGoldenKeys(t *testing.T) {
	t.Parallel()
	names := testbed.Must(filepath.Glob(filepath.Join(testbed.Root(), "testdata/keys/*.txtar")))
	if len(names) == 0 {
		t.Fatal("there are no golden keys")
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive, m := testbed.Must(txtar.ParseFile(name)), testbed.NewMachine(t)
			golden := &archive.Files[len(archive.Files)-1]
			for _, file := range archive.Files[:len(archive.Files)-1] {
				content := string(file.Data)
				if strings.HasPrefix(content, "-> ") {
					content = strings.TrimSpace(content)
				}
				m.Write(files{file.Name: content})
			}
			m.Setenv("FLAVOUR", "plain")
			raw := testbed.Must(m.Command("imgkey", "explain", "--raw", "ci").Output())
			key := fmt.Sprintf("sha256:%x", sha256.Sum256(raw))
			if *update {
				golden.Name, golden.Data = key, raw
				testbed.Check(t, os.WriteFile(name, txtar.Format(archive), 0o644))
			}
			equal(t, "the hashed text", string(raw), string(golden.Data))
			equal(t, "the text's SHA-256", key, golden.Name)
			equal(t, "imgkey key", m.Output("imgkey", "key", "ci"), golden.Name+"  ci")
			equal(t, "the reference", keyed(m, "ci").Ref, "localhost/ci:key-"+strings.TrimPrefix(key, "sha256:")[:40])
		})
	}
}
