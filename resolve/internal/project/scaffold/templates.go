package scaffold

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
)

const marker = "imgkeymarker"

// templates returns a build's args, with a template for each value that comes from a file. It finds those by
// experiment: it puts a marker in one file at a time, runs the script again, and sees where the marker comes out.
func (l *learner) templates(ctx context.Context, name string, built *image) (map[string]string, error) {
	templates := map[string]string{}
	for arg, value := range built.Args {
		templates[arg] = literal(value)
	}
	for _, read := range l.findings.Reads {
		file := l.project.Show(read)
		found, err := l.templatesOf(ctx, name, built, file)
		if err != nil {
			return nil, err
		}
		for arg, template := range found {
			if templates[arg] != literal(built.Args[arg]) {
				return nil, fmt.Errorf("%s is made from more than one file", arg)
			}
			templates[arg] = template
		}
	}
	return templates, nil
}

// templatesOf returns the templates of the args that come from one file.
func (l *learner) templatesOf(ctx context.Context, name string, built *image, file string) (map[string]string, error) {
	content, err := os.ReadFile(filepath.Join(l.root, file))
	if err != nil || filepath.Join(l.root, file) == l.script {
		return nil, nil //nolint:nilerr // A folder has no value to give.
	}
	text := strings.TrimSpace(string(content))
	probe := probeFor(text)
	marked, err := l.recordWith(ctx, name, file, probe+"\n", content)
	if err != nil {
		return nil, fmt.Errorf("the script depends on what is in %s", file)
	}

	templates := map[string]string{}
	expected := *built
	expected.Args = maps.Clone(built.Args)
	for arg, value := range marked.Args {
		if value != built.Args[arg] && strings.ReplaceAll(value, probe, text) == built.Args[arg] {
			expected.Args[arg] = value
			templates[arg] = strings.ReplaceAll(literal(value), probe, "{{file "+strconv.Quote(file)+"}}")
		}
	}
	if !reflect.DeepEqual(*marked, expected) {
		return nil, fmt.Errorf("the script works out a value from %s in a way that no template can", file)
	}
	return templates, nil
}

// probeFor returns a text of which a part, or the first line, is something else than the whole.
func probeFor(text string) string {
	if strings.Contains(text, "\n") {
		return marker + ".A-1 =:/\n" + marker
	}
	return marker + ".A-1_" + marker
}

// recordWith runs the script while a file of the copy has another content.
func (l *learner) recordWith(ctx context.Context, name, file, content string, original []byte) (*image, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(l.root, file))
	if err != nil {
		return nil, err
	}
	if _, inCopy := dockerctx.Within(l.root, target); !inCopy {
		return nil, os.ErrPermission // A link must not lead the write into the real checkout.
	}
	if err := os.WriteFile(target, []byte(content), 0o600); err != nil {
		return nil, err
	}
	built, runErr := l.record(ctx, name)
	if err := os.WriteFile(target, original, 0o600); err != nil {
		return nil, err
	}
	return built.image, runErr
}
