package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// convertingAttributes are those by which a checked-out file can differ from its blob.
var convertingAttributes = []string{"eol", "ident", "filter", "working-tree-encoding"}

// Converter gives a commit's files as a checkout would write them. It has its own index and an empty
// work tree, so that the commit's .gitattributes apply and not those of the user's checkout.
// It is safe for concurrent use.
type Converter struct {
	repo Repo // the temporary work tree
	crlf bool // the user's settings convert line ends

	mu        sync.Mutex
	checkAttr *batch
	checkOut  func(path string) (string, error) // checkOutTemp, bound to the converter's context
}

// ConvertsLineEnds reports whether the user's settings make a checkout write CRLF.
func (r Repo) ConvertsLineEnds(ctx context.Context) bool {
	if r.Ask(ctx, "config", "--type=bool-or-str", "core.autocrlf") == "true" {
		return true
	}
	return r.Ask(ctx, "config", "core.eol") == "crlf"
}

// Converter starts a converter for commit, which the caller closes.
func (r Repo) Converter(ctx context.Context, commit string) (*Converter, error) {
	temp, err := r.tempWorkTree(ctx, commit)
	if err != nil {
		return nil, err
	}
	args := append([]string{"check-attr", "--cached", "--stdin", "-z"}, convertingAttributes...)
	checkAttr, err := temp.startBatch(ctx, args...)
	if err != nil {
		os.RemoveAll(temp.Dir)
		return nil, err
	}
	return &Converter{
		repo:      temp,
		crlf:      r.ConvertsLineEnds(ctx),
		checkAttr: checkAttr,
		checkOut:  func(path string) (string, error) { return temp.checkOutTemp(ctx, path) },
	}, nil
}

// tempWorkTree makes an empty work tree with an index that holds commit. The caller removes its Dir.
func (r Repo) tempWorkTree(ctx context.Context, commit string) (Repo, error) {
	gitDir, err := r.Text(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return Repo{}, err
	}
	dir, err := os.MkdirTemp("", "imgkey-checkout")
	if err != nil {
		return Repo{}, err
	}
	temp := Repo{
		Dir: dir,
		Env: []string{
			"GIT_DIR=" + gitDir,
			"GIT_WORK_TREE=" + dir,
			"GIT_INDEX_FILE=" + filepath.Join(dir, ".index"),
		},
	}
	if err := temp.Do(ctx, "read-tree", commit); err != nil {
		os.RemoveAll(dir)
		return Repo{}, err
	}
	return temp, nil
}

// checkOutTemp writes a file of the index under a temporary name, and returns where it is.
func (r Repo) checkOutTemp(ctx context.Context, path string) (string, error) {
	line, err := r.Text(ctx, "checkout-index", "--temp", "--", path)
	if err != nil {
		return "", err
	}
	name, _, _ := strings.Cut(line, "\t")
	return filepath.Join(r.Dir, name), nil
}

// Close ends the git process and removes the temporary work tree.
func (c *Converter) Close() {
	c.checkAttr.close()
	os.RemoveAll(c.repo.Dir)
}

// Convert returns the checked-out form of the blob at path.
func (c *Converter) Convert(path string, blob []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	converts, err := c.mayConvert(path)
	if err != nil {
		return nil, fmt.Errorf("git check-attr: %w", err)
	}
	if !converts {
		return blob, nil
	}
	temp, err := c.checkOut(path)
	if err != nil {
		return nil, err
	}
	defer os.Remove(temp)
	return os.ReadFile(temp)
}

// mayConvert reports whether a checkout may change the file at path.
func (c *Converter) mayConvert(path string) (bool, error) {
	if _, err := fmt.Fprint(c.checkAttr.stdin, path, "\x00"); err != nil {
		return false, err
	}
	// Read every answer, or the rest would be taken for those of the next path.
	converts := c.crlf
	for range convertingAttributes {
		value, err := c.readAttribute()
		if err != nil {
			return false, err
		}
		if value != "unspecified" && value != "unset" && value != "lf" {
			converts = true
		}
	}
	return converts, nil
}

// readAttribute reads one answer of check-attr, "PATH\0ATTRIBUTE\0VALUE\0", and returns the value.
func (c *Converter) readAttribute() (string, error) {
	var fields [3]string
	for i := range fields {
		field, err := c.checkAttr.stdout.ReadString(0)
		if err != nil {
			return "", err
		}
		fields[i] = strings.TrimSuffix(field, "\x00")
	}
	return fields[2], nil
}
