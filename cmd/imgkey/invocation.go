package main

import (
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve"
)

// invocation is one run of a command: its flags and arguments, and the resolver of its project.
type invocation struct {
	*cli.Context
	resolver *resolve.Resolver
}

// withResolver returns an action that opens the project, calls command, and closes the project.
func withResolver(command func(context.Context, invocation) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		options, err := readOptions(c)
		if err != nil {
			return err
		}
		resolver, err := resolve.Open(c.Context, options)
		if err != nil {
			return err
		}
		defer resolver.Close()
		return command(c.Context, invocation{Context: c, resolver: resolver})
	}
}

// oneImage returns the image that args name, for a command that takes at most one.
func (in invocation) oneImage(args []string) (string, error) {
	switch len(args) {
	case 0:
		return "", nil
	case 1:
		return args[0], nil
	default:
		return "", fault.Invalid("%s takes one image, and was given %q", in.Command.Name, args)
	}
}

// path resolves a path of the command line against the folder of -C.
func (in invocation) path(name string) string {
	dir := in.String("C")
	if dir == "" || strings.HasPrefix(name, "/") {
		return name
	}
	return dir + "/" + name
}

// commaList reads a flag that may be repeated, or hold several values between commas.
func (in invocation) commaList(name string) []string {
	var values []string
	for _, list := range in.StringSlice(name) {
		for value := range strings.SplitSeq(list, ",") {
			if value != "" {
				values = append(values, value)
			}
		}
	}
	return values
}

// scope reads the arguments, and the flags of withScopeFlags.
func (in invocation) scope() resolve.Scope {
	return resolve.Scope{
		Images:   in.Args().Slice(),
		Remote:   in.Bool("remote"),
		TreeTags: in.Bool("tree-tags"),
		Claim:    in.StringSlice("claim"),
	}
}
