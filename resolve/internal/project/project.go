// Package project turns a checkout or a commit, with its imgkey.yaml, its imgkey.lock and the flags, into images
// with keys and references. It asks no registry and no engine.
package project

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
	"github.com/imgkey/imgkey/resolve/internal/project/config"
	"github.com/imgkey/imgkey/resolve/internal/project/lockfile"
	"github.com/imgkey/imgkey/resolve/internal/project/toolfiles"
)

// DefaultContext is where a repository keeps its CI image.
const DefaultContext = ".ci/docker"

// KeyMode is the scheme of an image's tag.
type KeyMode string

// The schemes.
const (
	ContentKeys KeyMode = "content"
	GitTreeKeys KeyMode = "git-tree"
)

// Options says which project to open, and how.
type Options struct {
	Dir      string // a folder in it; absolute, with no links
	Registry string
	ReadFrom []string
	KeyMode  KeyMode
	TreeTags bool // images get the tag of the tree-hash step beside their key's
	Flags    Flags
	MemoDir  string
	Log      *ui.Log
}

// Project is not safe for concurrent use, but for the methods that say so.
type Project struct {
	Options
	Registry string   // in effect: the flag's, else the config's; empty for none
	Tiers    []string // the other registries that are read, in order
	Root     string   // on disk
	Config   *config.Config
	Lock     *lockfile.Lock
	Git      git.Repo
	Revision string // the commit that it was read from; empty for a work tree

	tree       dockerctx.Tree
	top        string // the folder on disk that tree stands for
	opened     time.Time
	memos      map[string]*hashing.Memo
	cells      map[string][]*cell             // by the name in imgkey.yaml
	keyed      map[string]*cell               // by ID
	files      map[string]dockerctx.Selection // what builds read, for the cells that read the same
	adopted    adoption
	discovers  bool // it may look for other tools' files
	evaluated  *toolfiles.Memo
	byLocalTag map[string][]*cell
	origin     lazy[target.Origin]
	records    sync.Map // of func() (cache.Meta, error), by ID
}

// Open reads the project of the work tree.
func Open(options Options) (*Project, error) {
	p := &Project{Options: options, Root: findRoot(options.Dir), tree: dockerctx.WorkTree("/"), top: "/", evaluated: &toolfiles.Memo{}}
	p.Config = &config.Config{}
	if !p.Has(config.FileName) && !p.describesItself() {
		p.moveToFound()
	}
	if misnamed := strings.TrimSuffix(config.FileName, "yaml") + "yml"; p.Has(misnamed) && !p.Has(config.FileName) {
		p.Log.Warnf("%s is not read: rename it to %s", misnamed, config.FileName)
	}
	p.discovers = true
	return p, p.load()
}

// findRoot returns the nearest folder at or above dir that has a config or a default context,
// or else the top of the repository, or else dir.
func findRoot(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		for _, marker := range []string{config.FileName, DefaultContext, ".git"} {
			if _, err := os.Lstat(filepath.Join(at, marker)); err == nil {
				return at
			}
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// forget drops all that has been computed.
func (p *Project) forget() {
	p.opened, p.memos, p.files = time.Now(), map[string]*hashing.Memo{}, map[string]dockerctx.Selection{}
	p.byLocalTag = nil
	p.cells, p.keyed = map[string][]*cell{}, map[string]*cell{}
}

func (p *Project) load() (err error) {
	p.Git = git.Repo{Dir: p.Root}
	p.forget()
	p.Config, p.Lock = &config.Config{}, lockfile.New()
	if text, err := p.read(config.FileName); err == nil {
		if p.Config, err = config.Parse(text); err != nil {
			return err
		}
	} else if !dockerctx.IsAbsent(err) {
		return err
	}
	if text, err := p.read(lockfile.FileName); err == nil {
		if p.Lock, err = lockfile.Parse(text); err != nil {
			return err
		}
	} else if !dockerctx.IsAbsent(err) {
		return err
	}
	p.adopt()
	if p.Registry, err = CheckRegistry(cmp.Or(config.Text{Value: p.Options.Registry}, p.Config.Registry)); err != nil {
		return err
	}
	tiers := p.Config.ReadFrom
	if len(p.ReadFrom) > 0 {
		tiers = nil
		for _, tier := range p.ReadFrom {
			tiers = append(tiers, config.Text{Value: tier})
		}
	}
	for _, text := range tiers {
		if tier, err := CheckRegistry(text); err != nil {
			return err
		} else if tier != "" && tier != p.Registry {
			p.Tiers = append(p.Tiers, tier)
		}
	}
	return nil
}

// CheckRegistry returns the one spelling of a registry.
func CheckRegistry(text config.Text) (string, error) {
	registry := strings.TrimSuffix(text.Value, "/")
	host, _, _ := strings.Cut(registry, "/")
	if _, err := name.NewRepository(registry + "/image"); registry != "" && (err != nil || strings.Contains(registry, "//") || !strings.ContainsAny(host, ".:")) {
		return "", text.Errorf("the registry %q is not HOST[:PORT][/PATH] in lower case, such as ghcr.io/acme/ci", fault.Redact(registry))
	}
	return registry, nil
}

// RegistryHost returns the registry without its path.
func (p *Project) RegistryHost() string {
	host, _, _ := strings.Cut(p.Registry, "/")
	return host
}

// With returns the same project after a change to its options or its lock.
func (p *Project) With(change func(*Project)) *Project {
	other := &Project{Options: p.Options, Registry: p.Registry, Tiers: p.Tiers, Root: p.Root, Config: p.Config, Lock: p.Lock, Git: p.Git, Revision: p.Revision, tree: p.tree, top: p.top}
	other.adopted, other.discovers, other.evaluated = p.adopted, p.discovers, p.evaluated
	other.forget()
	change(other)
	return other
}

// History reads the project as other commits have it.
type History struct {
	*dockerctx.History
	project *Project
	top     string
}

// History opens the project's repository. The caller closes it. It is safe for concurrent use.
func (p *Project) History(ctx context.Context) (*History, error) {
	top, err := p.Git.Text(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fault.Invalid("this needs a git repository, and %s is not in one (%w)", p.Root, err)
	}
	history, err := dockerctx.OpenHistory(ctx, top)
	return &History{history, p, top}, err
}

// Project reads the project from a commit's tree, as a checkout of that commit would.
func (h *History) Project(ctx context.Context, commit string, tree *dockerctx.Commit) (*Project, error) {
	read := func(discovers bool) (*Project, error) {
		p := &Project{Options: h.project.Options, Root: h.project.Root, Revision: commit, tree: tree, top: h.top}
		p.discovers, p.evaluated = discovers, h.project.evaluated
		return p, p.load()
	}
	p, err := read(true)
	if err != nil || p.adopted.found == nil || h.project.adopted.found != nil {
		return p, err
	}
	// Before a project described its images, it may have had a Dockerfile for something else, from which no key can come.
	if targets, err := p.Targets(ctx); len(targets) == 0 && errors.Is(err, fault.ErrInvalid) {
		return read(false)
	}
	return p, nil
}

// At returns the project as a revision has it, and the way to close that. It is safe for concurrent use.
func (p *Project) At(ctx context.Context, rev string) (_ *Project, closeIt func(), err error) {
	history, err := p.History(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			history.Close()
		}
	}()
	commit, err := p.Git.Commit(ctx, rev)
	if err != nil {
		return nil, nil, err
	}
	tree, err := history.Commit(commit)
	if err != nil {
		return nil, nil, err
	}
	at, err := history.Project(ctx, commit, tree)
	return at, func() { tree.Close(); history.Close() }, err
}

// OnDisk returns a path of the config as an absolute one.
func (p *Project) OnDisk(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(p.Root, name)
}

// inTree returns a path of the config as a path of the tree.
func (p *Project) inTree(name string) string {
	rel, _ := filepath.Rel(p.top, p.OnDisk(name)) // Both are absolute.
	return rel
}

// show returns a path of the tree as the user would write it.
func (p *Project) show(name string) string {
	rel, _ := filepath.Rel(p.Root, filepath.Join(p.top, name)) // Both are absolute.
	return rel
}

func (p *Project) read(name string) ([]byte, error) {
	return dockerctx.ReadText(p.tree, p.inTree(name))
}

// Has reports whether there is something at a path of the config.
func (p *Project) Has(name string) bool {
	_, _, err := dockerctx.Follow(p.tree, p.inTree(name))
	return err == nil
}

// folder finds a context in the tree.
func (p *Project) folder(at config.Text, remedy string) (string, error) {
	dir, entry, err := dockerctx.Follow(p.tree, p.inTree(at.Value))
	if dockerctx.IsAbsent(err) || err == nil && entry.Kind != dockerctx.Folder {
		return "", at.Errorf("there is no folder %s in %s: %s", p.show(p.inTree(at.Value)), p.where(), remedy)
	}
	return dir, err
}

func (p *Project) where() string {
	if p.Revision != "" {
		return "commit " + p.Revision[:12]
	}
	return p.Root
}

// digest hashes a selection, with the remembered digests of the folder that it comes from.
func (p *Project) digest(ctx context.Context, dir string, selection dockerctx.Selection) error {
	if p.Revision != "" || p.MemoDir == "" {
		return hashing.Digest(ctx, selection, nil)
	}
	if p.memos[dir] == nil {
		var err error
		if p.memos[dir], err = hashing.OpenMemo(path.Join(p.MemoDir, hashing.Key(hashing.Text(dir)).Short()), p.opened); err != nil {
			p.Log.Warnf("remembered digests set aside, so every file is hashed again: %v", err)
		}
	}
	return hashing.Digest(ctx, selection, p.memos[dir])
}

func (p *Project) saveMemos() {
	var err error
	for _, memo := range p.memos {
		err = errors.Join(err, memo.Save())
	}
	if err != nil {
		p.Log.Warnf("cannot remember file digests: %v", err)
	}
}
