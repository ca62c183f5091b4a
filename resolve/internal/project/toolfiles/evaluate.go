package toolfiles

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	dockerconfig "github.com/docker/cli/cli/config"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
)

// evaluation is files that bake reads together, from one folder.
type evaluation struct {
	Reader
	dir   string
	files []string
}

// printed is the targets as bake prints them, each by its settings.
type printed map[string]map[string]json.RawMessage

// buildx returns the start of its command line. Going through docker takes twice as long, and there may be none.
func buildx() ([]string, error) {
	for _, dir := range []string{filepath.Join(dockerconfig.Dir(), "cli-plugins"), "/usr/local/lib/docker/cli-plugins", "/usr/libexec/docker/cli-plugins"} {
		if path, err := exec.LookPath(filepath.Join(dir, "docker-buildx")); err == nil {
			return []string{path}, nil
		}
	}
	for _, command := range [][]string{{"docker-buildx"}, {"buildx"}, {"docker", "buildx"}} {
		if _, err := exec.LookPath(command[0]); err == nil {
			return command, nil
		}
	}
	return nil, errNoBuildx
}

var errNoBuildx = errors.New("bake and compose files are read with buildx, which is not here: install docker-buildx, whose one binary needs no Docker")

// print has bake evaluate the files as they are below root, which is empty for the real ones.
func (e evaluation) print(ctx context.Context, root string, args ...string) (printed, error) {
	command, err := buildx()
	if err != nil {
		return nil, err
	}
	command = append(command, "bake", "--progress=quiet", "--print")
	for _, file := range e.files {
		relative, _ := filepath.Rel(e.dir, file) // Both are absolute.
		command = append(command, "--file="+relative)
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], append(command[1:], args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = root+e.dir, &complaint, e.Env
	out, err := cmd.Output()
	if said := strings.TrimSpace(complaint.String()); err != nil {
		if strings.Contains(said, "is not a docker command") || strings.Contains(said, "unknown flag: --progress") {
			return nil, errNoBuildx
		}
		return nil, fault.Invalid("bake cannot read %s:\n%s", filepath.Base(e.files[len(e.files)-1]), cmp.Or(said, err.Error()))
	}
	if root != "" {
		out = bytes.ReplaceAll(out, []byte(root), nil)
	}
	// bake escapes what it would expand, were it to read its own output.
	out = []byte(strings.NewReplacer("$${", "${", "%%{", "%{").Replace(string(out)))
	var all struct{ Target printed }
	return all.Target, json.Unmarshal(out, &all)
}

// evaluate prints every target, and not only the default group.
func (e evaluation) evaluate(ctx context.Context) (printed, error) {
	scratch, err := os.MkdirTemp("", "imgkey")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	args := []string{"--set=*.secrets=", "--set=*.ssh=", "*"}
	if patch := e.readCompose(e.files).patch(); patch != nil {
		if err := os.WriteFile(scratch+"/compose.yaml", patch, 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--file="+scratch+"/compose.yaml")
	}
	if !e.Commit {
		return e.print(ctx, "", args...)
	}
	contents := e.mentioned()
	id := hashing.Text(fmt.Sprintf("%q %q %q %q", e.dir, e.files, contents, e.Env))
	once, _ := e.Memo.printed.LoadOrStore(id, sync.OnceValues(func() (printed, error) {
		root := scratch + "/commit"
		err := os.MkdirAll(root+e.dir, 0o700)
		for path, content := range contents {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(root+path), 0o700), os.WriteFile(root+path, content, 0o600))
		}
		if err != nil {
			return nil, err
		}
		return e.print(ctx, root, args...)
	}))
	return once.(func() (printed, error))()
}

// mentioned returns the files, and those that bake may read for them: .env, and whatever they name.
func (e evaluation) mentioned() map[string][]byte {
	contents, paths := map[string][]byte{}, regexp.MustCompile(`[\w./@+-]+`)
	var visit func(path string)
	visit = func(path string) {
		if _, seen := contents[path]; seen {
			return
		}
		content, err := e.Read(path)
		if err != nil {
			return
		}
		if contents[path] = content; !isCompose(path) && !slices.Contains(e.files, path) {
			return
		}
		for _, word := range slices.Compact(slices.Sorted(slices.Values(append(paths.FindAllString(string(content), -1), ".env")))) {
			if !filepath.IsAbs(word) && !strings.Contains(strings.ToLower(word), "dockerfile") {
				visit(filepath.Join(e.dir, word))
				visit(filepath.Join(filepath.Dir(path), word))
			}
		}
	}
	for _, file := range e.files {
		visit(file)
	}
	return contents
}

// reads errs towards too many, since bake does not say what it has read.
func (e evaluation) reads() (files, variables []string) {
	for path, content := range e.mentioned() {
		files = append(files, path)
		variables = append(variables, e.Env.namedIn(content)...)
	}
	return files, variables
}

// credentials asks the files on disk even for a commit, since what they point to is this machine's.
func (e evaluation) credentials(ctx context.Context, target string) (secrets, ssh []string, err error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(e.mentioned())), regexp.MustCompile(`secret|ssh`).Match) {
		return nil, nil, nil
	}
	targets, err := e.print(ctx, "", target)
	for _, secret := range entries(targets[target]["secret"]) {
		secrets = append(secrets, regexp.MustCompile(`\b(src|source)=([^/])`).ReplaceAllString(secret, "$1="+strings.ReplaceAll(e.dir, "$", "$$")+"/$2"))
	}
	var agents []struct {
		ID    string
		Paths []string
	}
	if json.Unmarshal(targets[target]["ssh"], &agents) != nil {
		return secrets, entries(targets[target]["ssh"]), err
	}
	for _, agent := range agents {
		for i, path := range agent.Paths {
			agent.Paths[i] = from(e.dir, path)
		}
		ssh = append(ssh, strings.TrimSuffix(agent.ID+"="+strings.Join(agent.Paths, ","), "="))
	}
	return secrets, ssh, err
}

// entries spells a list as the flags of `docker build` do. bake prints objects, and before its 0.20 such text.
func entries(list json.RawMessage) (spelled []string) {
	var objects []map[string]json.RawMessage
	if json.Unmarshal(list, &objects) != nil {
		_ = json.Unmarshal(list, &spelled) // It may be absent.
		return spelled
	}
	for _, object := range objects {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(object)) {
			value := string(object[name])
			_ = json.Unmarshal(object[name], &value) // What is no string stays as it is spelled.
			fields = append(fields, name+"="+value)
		}
		spelled = append(spelled, strings.Join(fields, ","))
	}
	return spelled
}
