package dockerctx

import (
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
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

// defaultPath is the PATH that BuildKit gives an image that is built from scratch.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// bundle returns the build as a Bundle, or nil if it is anything more.
func (a *analyzer) bundle(target *stage) *Bundle {
	special := slices.ContainsFunc(a.Args, func(arg Arg) bool { return changesOutput(arg.Name) })
	if target.base != "scratch" || target.parent != nil || len(target.from.Flags) > 0 || a.Frontend != "" || special {
		return nil
	}
	b := &Bundle{Env: []string{"PATH=" + defaultPath}}
	replay := &stage{vars: variables{values: map[string]string{"PATH": defaultPath}}}
	known := true
	expand := func(word string) (string, error) {
		value, _, err := replay.vars.expand(a.file.lexer, word)
		known = known && !strings.Contains(value, unknown)
		return value, err
	}
	for _, node := range target.nodes {
		command, err := instructions.ParseCommand(node)
		if err != nil || len(node.Flags) > 0 || len(node.Heredocs) > 0 {
			return nil
		}
		switch c := command.(type) {
		case *instructions.ArgCommand:
			err = a.declare(replay, c, expand)
			for _, arg := range c.Args {
				if value, set := replay.vars.values[arg.Key]; set && !strings.Contains(value, unknown) {
					b.Args = append(b.Args, arg.Key+"="+value)
				}
			}
		case *instructions.EnvCommand:
			err = c.Expand(expand)
			for _, pair := range c.Env {
				replay.vars.values[pair.Key] = pair.Value
				b.setEnv(pair.Key, pair.Value)
			}
		case *instructions.LabelCommand:
			err = c.Expand(expand)
			b.setLabels(c.Labels)
		case *instructions.CopyCommand:
			err = c.Expand(expand)
			for i, src := range c.SourcePaths {
				c.SourcePaths[i] = inContext(src)
			}
			b.Copies = append(b.Copies, Copy{c.SourcePaths, c.DestPath})
		default:
			return nil
		}
		if err != nil || !known {
			return nil
		}
	}
	return b
}

func (b *Bundle) setEnv(name, value string) {
	if i := slices.IndexFunc(b.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }); i >= 0 {
		b.Env[i] = name + "=" + value
	} else {
		b.Env = append(b.Env, name+"="+value)
	}
}

func (b *Bundle) setLabels(pairs instructions.KeyValuePairs) {
	if b.Labels == nil {
		b.Labels = map[string]string{}
	}
	for _, pair := range pairs {
		b.Labels[pair.Key] = pair.Value
	}
}
