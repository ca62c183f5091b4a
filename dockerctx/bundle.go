package dockerctx

import (
	"errors"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// Bundle is a build that only copies files from the context onto scratch. Its variables are expanded.
type Bundle struct {
	Copies []Copy
	Env    []string // NAME=VALUE, in the order of the image's config
	Labels map[string]string
	Args   []string // NAME=VALUE of those that the stage declares, which BuildKit would put in the history
}

// Copy is one COPY of a Bundle.
type Copy struct {
	Sources []string // clean patterns
	Dest    string
}

// errNeedsBuilder means that an instruction does more than a Bundle can hold.
var errNeedsBuilder = errors.New("the instruction needs a builder")

// bundle returns the build as a Bundle, or nil if it needs a builder.
func (a *analyzer) bundle(target *stage) *Bundle {
	if !a.startsLikeBundle(target) {
		return nil
	}
	b := bundler{
		analyzer: a,
		bundle:   &Bundle{Env: []string{"PATH=" + defaultPath}},
		vars:     variables{values: map[string]string{"PATH": defaultPath}},
	}
	for _, node := range target.nodes {
		if err := b.add(node); err != nil {
			return nil
		}
	}
	return b.bundle
}

// startsLikeBundle reports whether the target is on plain scratch, with nothing that changes how BuildKit works.
func (a *analyzer) startsLikeBundle(target *stage) bool {
	onScratch := target.base == scratch && target.parent == nil && len(target.from.Flags) == 0
	hasImplicitArg := slices.ContainsFunc(a.result.Args, func(arg Arg) bool { return isImplicit(arg.Name) })
	return onScratch && !hasImplicitArg && a.result.Frontend == ""
}

// bundler goes through the target's instructions a second time, to build up a Bundle.
type bundler struct {
	analyzer *analyzer
	bundle   *Bundle
	vars     variables
}

func (b bundler) add(node *parser.Node) error {
	if len(node.Flags) > 0 || len(node.Heredocs) > 0 {
		return errNeedsBuilder
	}
	command, err := instructions.ParseCommand(node)
	if err != nil {
		return err
	}
	switch c := command.(type) {
	case *instructions.ArgCommand:
		return b.addArgs(c)
	case *instructions.EnvCommand:
		return b.addEnv(c)
	case *instructions.LabelCommand:
		return b.addLabels(c)
	case *instructions.CopyCommand:
		return b.addCopy(c)
	default:
		return errNeedsBuilder
	}
}

// expand returns the value of a word. It fails if only a builder would know the value.
func (b bundler) expand(word string) (string, error) {
	value, _, err := b.vars.expand(b.analyzer.file.lexer, word)
	if err != nil {
		return "", err
	}
	if strings.Contains(value, unknown) {
		return "", errNeedsBuilder
	}
	return value, nil
}

func (b bundler) addArgs(c *instructions.ArgCommand) error {
	if err := b.analyzer.declareArgs(b.vars, c, b.expand); err != nil {
		return err
	}
	for _, arg := range c.Args {
		value, isSet := b.vars.values[arg.Key]
		if isSet && !strings.Contains(value, unknown) {
			b.bundle.Args = append(b.bundle.Args, arg.Key+"="+value)
		}
	}
	return nil
}

func (b bundler) addEnv(c *instructions.EnvCommand) error {
	if err := declareEnv(b.vars, c, b.expand); err != nil {
		return err
	}
	for _, pair := range c.Env {
		b.bundle.setEnv(pair.Key, pair.Value)
	}
	return nil
}

func (b bundler) addLabels(c *instructions.LabelCommand) error {
	if err := c.Expand(b.expand); err != nil {
		return err
	}
	if b.bundle.Labels == nil {
		b.bundle.Labels = map[string]string{}
	}
	for _, pair := range c.Labels {
		b.bundle.Labels[pair.Key] = pair.Value
	}
	return nil
}

func (b bundler) addCopy(c *instructions.CopyCommand) error {
	if err := c.Expand(b.expand); err != nil {
		return err
	}
	var sources []string
	for _, pattern := range c.SourcePaths {
		sources = append(sources, inContext(pattern))
	}
	b.bundle.Copies = append(b.bundle.Copies, Copy{Sources: sources, Dest: c.DestPath})
	return nil
}

// setEnv sets a variable. One that is already set keeps its place, as it does in BuildKit.
func (b *Bundle) setEnv(name, value string) {
	for i, pair := range b.Env {
		if strings.HasPrefix(pair, name+"=") {
			b.Env[i] = name + "=" + value
			return
		}
	}
	b.Env = append(b.Env, name+"="+value)
}
