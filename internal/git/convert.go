package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// converting lists the attributes by which a checked-out file can differ from its blob.
var converting = []string{"eol", "ident", "filter", "working-tree-encoding"}

// Converter gives a commit's files as a checkout would write them. It works on an index and an empty
// work tree of its own, so that the commit's .gitattributes count and the present ones do not.
type Converter struct {
	repo  Repo
	mu    sync.Mutex
	attrs *conversation
	crlf  bool
	write func(path string) (string, error) // checks a file out under a temporary name
}

// ConvertsLineEnds reports whether the user's settings make a checkout write CRLF.
func (r Repo) ConvertsLineEnds(ctx context.Context) bool {
	return r.Ask(ctx, "config", "--type=bool-or-str", "core.autocrlf") == "true" || r.Ask(ctx, "config", "core.eol") == "crlf"
}

// Converter starts a converter for commit, which the caller closes.
func (r Repo) Converter(ctx context.Context, commit string) (*Converter, error) {
	gitDir, err := r.Text(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "imgkey-checkout")
	if err != nil {
		return nil, err
	}
	c := &Converter{crlf: r.ConvertsLineEnds(ctx), repo: Repo{
		Dir: dir, Env: []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + dir, "GIT_INDEX_FILE=" + filepath.Join(dir, ".index")},
	}}
	c.write = func(path string) (string, error) { return c.repo.Text(ctx, "checkout-index", "--temp", "--", path) }
	if err = c.repo.Do(ctx, "read-tree", commit); err == nil {
		c.attrs, err = c.repo.converse(ctx, append([]string{"check-attr", "--cached", "--stdin", "-z"}, converting...)...)
	}
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	return c, nil
}

// Close ends the git process and removes the index.
func (c *Converter) Close() {
	c.attrs.end()
	os.RemoveAll(c.repo.Dir)
}

// Convert returns the checked-out form of the blob at path.
func (c *Converter) Convert(path string, blob []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if converts, err := c.converts(path); err != nil || !converts {
		return blob, err
	}
	line, err := c.write(path)
	if err != nil {
		return nil, err
	}
	temp, _, _ := strings.Cut(line, "\t")
	temp = filepath.Join(c.repo.Dir, temp)
	defer os.Remove(temp)
	return os.ReadFile(temp)
}

func (c *Converter) converts(path string) (bool, error) {
	if _, err := fmt.Fprint(c.attrs.in, path, "\x00"); err != nil {
		return false, fmt.Errorf("git check-attr: %w", err)
	}
	converts := c.crlf
	for field := range 3 * len(converting) { // path, attribute, value
		value, err := c.attrs.out.ReadString(0)
		if err != nil {
			return false, fmt.Errorf("git check-attr: %w", err)
		}
		if field%3 == 2 && value != "unspecified\x00" && value != "unset\x00" && value != "lf\x00" {
			converts = true
		}
	}
	return converts, nil
}
