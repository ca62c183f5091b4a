package dockerctx

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/imgkey/imgkey/internal/fault"
)

const sourceDateEpoch = "SOURCE_DATE_EPOCH"

// predefinedArgs returns the args that exist before the first line of a Dockerfile.
func predefinedArgs(platform, target string) map[string]string {
	system, rest, _ := strings.Cut(platform, "/")
	arch, variant, _ := strings.Cut(rest, "/")
	return map[string]string{
		"TARGETPLATFORM":  platform,
		"TARGETOS":        system,
		"TARGETARCH":      arch,
		"TARGETVARIANT":   variant,
		"TARGETOSVERSION": "",
		"TARGETSTAGE":     target,
		"BUILDPLATFORM":   unknown,
		"BUILDOS":         unknown,
		"BUILDARCH":       unknown,
		"BUILDVARIANT":    unknown,
		"BUILDOSVERSION":  unknown,
	}
}

// IsPredefined reports whether BuildKit gives an arg its value, as for TARGETARCH.
func IsPredefined(name string) bool {
	_, predefined := predefinedArgs("", "")[name]
	return predefined
}

// isImplicit reports whether an arg changes the image even if no ARG declares it.
func isImplicit(name string) bool {
	return name == sourceDateEpoch || strings.HasPrefix(name, "BUILDKIT_")
}

// isProxy reports whether an arg reaches every RUN without being declared, and stays out of the image.
func isProxy(name string) bool {
	switch strings.ToUpper(name) {
	case "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY":
		return true
	default:
		return false
	}
}

// readGlobals works out the args that FROM lines see. None is in the key until something uses it.
func (a *analyzer) readGlobals(target string) error {
	a.globals.values = predefinedArgs(a.options.Platform, target)
	for name := range a.globals.values {
		if given, ok := a.options.Args[name]; ok {
			a.globals.values[name] = given
		}
	}
	for _, command := range a.file.globals {
		for _, arg := range command.Args {
			if err := a.declareGlobal(arg); err != nil {
				return a.file.errorf(command.Location()[0].Start.Line, "%v", err)
			}
		}
	}
	return nil
}

func (a *analyzer) declareGlobal(arg instructions.KeyValuePairOptional) error {
	if given, ok := a.options.Args[arg.Key]; ok {
		a.globals.values[arg.Key] = given
		return nil
	}
	if arg.Value == nil {
		return nil
	}
	value, used, err := a.globals.expand(a.file.lexer, *arg.Value)
	if err != nil {
		return err
	}
	a.globals.values[arg.Key] = value
	a.globalDeps[arg.Key] = append(a.globalDeps[arg.Key], used...)
	return nil
}

// declareArgs applies an ARG instruction to the variables of a stage.
func (a *analyzer) declareArgs(vars variables, c *instructions.ArgCommand, expand expander) error {
	before := vars
	if len(c.Args) > 1 { // With one arg, nothing changes before its default is read.
		before = vars.clone()
	}
	for _, arg := range c.Args {
		given, isGiven := a.options.Args[arg.Key]
		switch {
		case isGiven:
			a.useArg(arg.Key, given)
			vars.values[arg.Key] = given
		case arg.Value != nil:
			value, err := expand(*arg.Value)
			if err != nil {
				return err
			}
			a.useArg(arg.Key, value)
			// Only some versions of BuildKit let a default see the earlier args of its own line.
			// If it fails to expand without them, nothing of it is known.
			valueBefore, _, _ := before.expand(a.file.lexer, *arg.Value)
			if valueBefore != value {
				value = commonPrefix(value, valueBefore) + unknown
			}
			vars.values[arg.Key] = value
		default:
			a.useGlobal(arg.Key)
			if value, ok := a.globals.values[arg.Key]; ok {
				vars.values[arg.Key] = value
			}
		}
	}
	return nil
}

// commonPrefix returns the longest valid UTF-8 string that both a and b start with.
func commonPrefix(a, b string) string {
	for !strings.HasPrefix(b, a) || !utf8.ValidString(a) {
		a = a[:len(a)-1]
	}
	return a
}

// useArg records that the build depends on an arg with this value.
func (a *analyzer) useArg(name, value string) {
	a.argValues[name] = append(a.argValues[name], "="+strings.ReplaceAll(value, unknown, "…"))
}

// useGlobal records that the build depends on a global arg, and so on those that its default refers to.
func (a *analyzer) useGlobal(name string) {
	if value, ok := a.globals.values[name]; ok {
		a.useArg(name, value)
	} else {
		a.argValues[name] = append(a.argValues[name], "unset")
	}
	deps := a.globalDeps[name]
	delete(a.globalDeps, name) // A default may refer to its own name, so follow each only once.
	for _, dep := range deps {
		a.useGlobal(dep)
	}
}

// useImplicitArgs records the args that count although no stage refers to them.
func (a *analyzer) useImplicitArgs() {
	for name := range a.globals.values {
		if isImplicit(name) {
			a.useGlobal(name)
		}
	}
	for name, given := range a.options.Args {
		if isImplicit(name) {
			a.useArg(name, given)
		}
	}
}

// usedArgs returns the args that go into the key.
func (a *analyzer) usedArgs() []Arg {
	var args []Arg
	for _, name := range slices.Sorted(maps.Keys(a.argValues)) {
		values := a.argValues[name]
		if len(sortedSet(values)) == 1 {
			values = values[:1]
		}
		args = append(args, Arg{Name: name, Values: values})
	}
	return args
}

// builderArgs returns those of the given args that are in the key, and the proxy args.
func (a *analyzer) builderArgs() map[string]string {
	args := map[string]string{}
	for name, given := range a.options.Args {
		_, isUsed := a.argValues[name]
		if isUsed || isProxy(name) {
			args[name] = given
		}
	}
	return args
}

// checkEpoch refuses a SOURCE_DATE_EPOCH that names a stage or a context.
// The builder would take the time from something that is not in the key.
func (a *analyzer) checkEpoch() error {
	for _, value := range a.argValues[sourceDateEpoch] {
		name := strings.TrimPrefix(value, "=")
		_, isNamedContext := a.namedContext(name)
		isStage := a.file.stageNamed(name) != nil
		if isNamedContext || isStage || name == "context" {
			return fault.Invalid("%s: SOURCE_DATE_EPOCH=%s takes its time from outside the key: "+
				"give it a number of seconds", a.file.name, name)
		}
	}
	return nil
}
