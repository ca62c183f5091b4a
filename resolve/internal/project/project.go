// Package project turns a checkout or a commit, with its imgkey.yaml, its imgkey.lock and the flags, into images
// with keys and references. It asks no registry and no engine.
package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/git"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve/internal/project/checkout"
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
	reading
	*checkout.Checkout

	// What has been computed.
	opened     time.Time
	memos      map[string]*hashing.Memo
	cells      map[string][]*cell             // by the name in imgkey.yaml
	keyed      map[string]*cell               // by ID
	selections map[string]dockerctx.Selection // what builds read, for the cells that read the same
	byLocalTag map[string][]*cell

	metas sync.Map // of func() cache.Meta, by ID
}

// reading is what has been read of a project, and from where.
type reading struct {
	Options
	files
	Registry string   // in effect: the flag's, else the config's; empty for none
	Tiers    []string // the other registries that are read, in order
	Config   *config.Config
	// ConfigFile is the name under which the project has its config, or empty if it has none.
	ConfigFile string
	Lock       *lockfile.Lock

	lifetime  context.Context // ends any reading of other tools' files
	draft     []byte          // stands for the config's text, if it is not nil
	env       toolfiles.Env
	described []string // the files on disk that describe all images alike
	adopted   adoption
	discovers bool // it may look for other tools' files
	evaluated *toolfiles.Memo
}

// Open reads the project of the work tree. It returns one beside an error too, from which a revision can be read.
func Open(ctx context.Context, options Options) (*Project, error) {
	p := newProject(reading{
		lifetime:  ctx,
		Options:   options,
		files:     files{Root: findRoot(options.Dir), tree: dockerctx.WorkTree("/"), top: "/"},
		Config:    &config.Config{},
		env:       os.Environ(),
		discovers: true,
		evaluated: &toolfiles.Memo{},
	})
	if !slices.ContainsFunc(config.FileNames, p.Has) && !p.describesItself() {
		p.moveToFound()
	}
	return load(p.reading)
}

func newProject(r reading) *Project {
	p := &Project{
		reading:    r,
		opened:     time.Now(),
		memos:      map[string]*hashing.Memo{},
		cells:      map[string][]*cell{},
		keyed:      map[string]*cell{},
		selections: map[string]dockerctx.Selection{},
	}
	p.Checkout = &checkout.Checkout{
		Git:          git.Repo{Dir: r.Root},
		Folder:       p.ownFolder(),
		Revision:     r.commit,
		MainBranches: values(r.Config.MainBranches),
	}
	return p
}

// findRoot returns the nearest folder at or above dir that has a config or a default context,
// or else the top of the repository, or else dir.
func findRoot(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		for _, marker := range append([]string{DefaultContext, ".git"}, config.FileNames...) {
			if _, err := os.Lstat(filepath.Join(at, marker)); err == nil {
				return at
			}
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// ownFolder is the project's root, or the folder of what flags describe, since one root may have several of those.
func (p *Project) ownFolder() string {
	if files := p.Flags.toolFiles(); len(files) > 0 {
		return filepath.Dir(p.local(files[0]))
	}
	folder := p.OnDisk(p.defaultContext())
	if p.Flags.Context == "" && p.Flags.Script != "" {
		folder = filepath.Dir(p.local(p.Flags.Script))
	}
	if folder == p.OnDisk(DefaultContext) {
		return p.Root
	}
	return folder
}

// load reads the config, the lock and other tools' files anew. It returns a project beside an error too.
func load(r reading) (*Project, error) {
	r.Config = &config.Config{}
	r.Lock = lockfile.New()
	r.adopted = adoption{}
	r.described = nil
	p := newProject(r)
	if err := p.readConfig(); err != nil {
		return p, err
	}
	if err := parseIfPresent(p, lockfile.FileName, lockfile.Parse, &p.Lock); err != nil {
		return p, err
	}
	p.MainBranches = values(p.Config.MainBranches)
	p.adopt()
	return p, p.findRegistries()
}

func (p *Project) readConfig() error {
	if p.draft != nil {
		var err error
		p.ConfigFile = config.FileName
		p.Config, err = config.Parse(p.draft)
		return err
	}
	p.ConfigFile = ""
	for _, name := range config.FileNames {
		if !p.Has(name) {
			continue
		}
		if p.ConfigFile != "" {
			return fault.Invalid("there are both %s and %s in %s: keep one", p.ConfigFile, name, p.where())
		}
		p.ConfigFile = name
	}
	name := cmp.Or(p.ConfigFile, config.FileName)
	parse := func(text []byte) (*config.Config, error) { return config.ParseAs(name, text) }
	return parseIfPresent(p, name, parse, &p.Config)
}

func parseIfPresent[T any](p *Project, name string, parse func([]byte) (T, error), into *T) error {
	text, err := p.read(name)
	if dockerctx.IsAbsent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	p.described = append(p.described, p.OnDisk(name))
	*into, err = parse(text)
	return err
}

func (p *Project) findRegistries() (err error) {
	p.Registry, err = CheckRegistry(cmp.Or(config.Text{Value: p.Options.Registry}, p.Config.Registry))
	if err != nil {
		return err
	}
	tiers := p.Config.ReadFrom
	if len(p.ReadFrom) > 0 {
		tiers = texts(p.ReadFrom)
	}
	p.Tiers = nil
	for _, text := range tiers {
		tier, err := CheckRegistry(text)
		if err != nil {
			return err
		}
		if tier != "" && tier != p.Registry {
			p.Tiers = append(p.Tiers, tier)
		}
	}
	return nil
}

// CheckRegistry returns the one spelling of a registry.
func CheckRegistry(text config.Text) (string, error) {
	registry := strings.TrimSuffix(text.Value, "/")
	if registry == "" {
		return "", nil
	}
	host, _, _ := strings.Cut(registry, "/")
	_, err := name.NewRepository(registry + "/image")
	if err != nil || strings.Contains(registry, "//") || !strings.ContainsAny(host, ".:") {
		return "", text.Errorf("the registry %q is not HOST[:PORT][/PATH] in lower case, such as ghcr.io/acme/ci",
			fault.Redact(registry))
	}
	return registry, nil
}

// RegistryHost returns the registry without its path.
func (p *Project) RegistryHost() string {
	host, _, _ := strings.Cut(p.Registry, "/")
	return host
}

// fresh returns the same project with nothing computed yet. It is safe for concurrent use.
func (p *Project) fresh() *Project { return newProject(p.reading) }

// With returns the same project after a change to its options or its lock.
func (p *Project) With(change func(*Project)) *Project {
	other := p.fresh()
	change(other)
	return other
}

// WithConfig returns the project as it would be, were this its config.
func (p *Project) WithConfig(text []byte) (*Project, error) {
	r := p.reading
	r.draft = text
	return load(r)
}

// Plainer returns the project as it is in a shell with no variables, and with no flags either, as far as those may
// change a key and it can be read so.
func (p *Project) Plainer() []*Project {
	var readings []reading
	clean := p.reading
	clean.env = p.env.Clean()
	if p.readsVariables() {
		readings = append(readings, clean)
	}
	if p.FlagsReachKey() {
		withoutFlags := p.reading
		withoutFlags.Flags = Flags{}
		clean.Flags = Flags{}
		readings = append(readings, withoutFlags, clean)
	}
	var projects []*Project
	for _, r := range readings {
		r.discovers = true
		if plainer, err := load(r); err == nil {
			projects = append(projects, plainer)
		}
	}
	return projects
}

func (p *Project) readsVariables() bool {
	for _, image := range p.Config.Images {
		if image.Value.Env != nil {
			return true
		}
	}
	return len(p.adopted.images) > 0 || p.adopted.problem != nil
}
