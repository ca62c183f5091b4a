package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/imgkey/imgkey/internal/git"
)

// Excerpt makes a git repository in a partial copy of the checkout, which has each file at its absolute path below
// root. git answers there with the checkout's own commit, branch and hashes of the paths that isKept accepts, and has
// nothing of any other path. It returns the tracked files that it has left out. Outside git it does nothing.
func (c *Checkout) Excerpt(ctx context.Context, root string, isKept func(onDisk string) bool) ([]string, error) {
	commit := c.Origin(ctx).Commit
	if commit == "" {
		return nil, nil
	}
	top, err := c.Top(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := c.Git.List(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	e := excerpt{Checkout: c, copy: git.Own(filepath.Join(root, top))}
	var leftOut []string
	for _, entry := range entries {
		description, name, _ := strings.Cut(entry, "\t") // MODE TYPE ID
		if onDisk := filepath.Join(top, name); !isKept(onDisk) {
			leftOut = append(leftOut, onDisk)
			continue
		}
		e.index.WriteString(entry + "\x00")
		if fields := strings.Fields(description); fields[1] == "blob" {
			e.blobs.WriteString(fields[2] + "\n")
		}
	}
	if err := e.write(ctx, commit); err != nil {
		return nil, fmt.Errorf("making a repository for the script: %w", err)
	}
	return leftOut, nil
}

type excerpt struct {
	*Checkout
	copy         git.Repo
	index, blobs strings.Builder
}

func (e *excerpt) write(ctx context.Context, commit string) error {
	if err := os.MkdirAll(e.copy.Dir, 0o755); err != nil {
		return err
	}
	format := e.Git.Ask(ctx, "rev-parse", "--show-object-format")
	if err := e.copy.Do(ctx, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return err
	}
	tree, err := e.writeTree(ctx)
	if err != nil {
		return err
	}
	standIn, err := e.writeCommits(ctx, commit, tree)
	if err != nil {
		return err
	}
	commands := [][]string{{"update-ref", "--no-deref", "HEAD", commit}}
	if standIn != commit {
		// So HEAD keeps its hash, and has the files of the stand-in.
		commands = append(commands, []string{"update-ref", "refs/replace/" + commit, standIn})
	}
	if branch := e.Git.Ask(ctx, "symbolic-ref", "--quiet", "HEAD"); branch != "" && e.Revision == "" {
		commands = append(commands, []string{"update-ref", branch, commit}, []string{"symbolic-ref", "HEAD", branch})
	}
	if url := e.Origin(ctx).Repository; strings.HasPrefix(url, "https://") {
		commands = append(commands, []string{"config", "remote.origin.url", url})
	}
	for _, args := range commands {
		if err := e.copy.Do(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (e *excerpt) writeTree(ctx context.Context) (string, error) {
	pack, err := e.Git.Fed(e.blobs.String()).Bytes(ctx, "pack-objects", "--quiet", "--stdout", "--window=0")
	if err != nil {
		return "", err
	}
	if err := e.copy.Fed(string(pack)).Do(ctx, "index-pack", "--stdin"); err != nil {
		return "", err
	}
	if err := e.copy.Fed(e.index.String()).Do(ctx, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return e.copy.Text(ctx, "write-tree")
}

// writeCommits writes a commit, and its stand-in: the same with another tree and no history.
func (e *excerpt) writeCommits(ctx context.Context, commit, tree string) (standIn string, err error) {
	text, err := e.Git.Bytes(ctx, "--no-replace-objects", "cat-file", "commit", commit)
	if err != nil {
		return "", err
	}
	write := []string{"hash-object", "-t", "commit", "-w", "--literally", "--stdin"}
	if err := e.copy.Fed(string(text)).Do(ctx, write...); err != nil {
		return "", err
	}
	reduced := regexp.MustCompile(`^tree \w+\n(parent \w+\n)*`).ReplaceAllString(string(text), "tree "+tree+"\n")
	return e.copy.Fed(reduced).Text(ctx, write...)
}
