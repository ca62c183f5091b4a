package scaffold

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Flags of `docker build` that take no value, and those that say nothing about the image.
var (
	switches   = []string{"--no-cache", "--pull", "--load", "--push", "--rm", "--force-rm", "--quiet", "-q", "--compress", "--squash"}
	immaterial = []string{"--no-cache", "--pull", "--load", "--push", "--rm", "--force-rm", "--quiet", "-q", "--compress", "--progress", "-t", "--tag", "--output", "-o"}
)

// buildArgs returns the arguments after `docker build`, and whether the call is one.
func (c call) buildArgs() ([]string, bool) {
	for _, prefix := range [][]string{{"docker", "build"}, {"docker", "buildx", "build"}, {"docker", "image", "build"}} {
		if len(c.argv) > len(prefix) && slices.Equal(c.argv[:len(prefix)], prefix) {
			return c.argv[len(prefix):], true
		}
	}
	return nil, false
}

// translate turns the script's one `docker build` into an image, and says what it leaves out.
func (r *recorder) translate(calls []call) (built *image, snapshot string, notes []string, err error) {
	for _, c := range calls {
		args, isBuild := c.buildArgs()
		switch {
		case !isBuild:
			notes = append(notes, fmt.Sprintf("the script's `%s` is not carried over", strings.Join(c.argv[:min(3, len(c.argv))], " ")))
		case built != nil:
			return nil, "", nil, errors.New("it builds more than once")
		default:
			built, snapshot = &image{Args: map[string]string{}, Contexts: map[string]string{}}, c.snapshot
			notes = append(notes, r.readFlags(built, c.dir, args)...)
		}
	}
	if built == nil {
		return nil, "", nil, errors.New("it builds nothing")
	}
	return built, snapshot, notes, nil
}

func (r *recorder) readFlags(built *image, dir string, args []string) (notes []string) {
	inProject := func(name string) string {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		rel, _ := filepath.Rel(r.root, name) // Both are absolute.
		return rel
	}
	for ; len(args) > 0; args = args[1:] {
		flag, value, joined := strings.Cut(args[0], "=")
		if !strings.HasPrefix(flag, "-") {
			built.Context = inProject(args[0])
			continue
		}
		if !joined && !slices.Contains(switches, flag) && len(args) > 1 {
			args, value = args[1:], args[1]
		}
		switch name, setting, hasSetting := strings.Cut(value, "="); {
		case flag == "--build-arg" && hasSetting:
			built.Args[name] = setting
		case flag == "--build-context" && strings.Contains(setting, "://"):
			built.Contexts[name] = setting
		case flag == "--build-context":
			built.Contexts[name] = inProject(setting)
		case flag == "-f" || flag == "--file":
			built.Dockerfile = inProject(value)
		case flag == "--target":
			built.Target = value
		case flag == "--platform":
			built.Platforms = append(built.Platforms, strings.Split(value, ",")...)
		case flag == "--secret" && !strings.Contains(value, "src=") && !strings.Contains(value, "source="):
			built.Secrets = append(built.Secrets, value)
		case flag == "--ssh":
			built.SSH = append(built.SSH, value)
		case flag == "--network":
			built.Network = value
		case flag == "--shm-size":
			built.ShmSize = value
		case !slices.Contains(immaterial, flag):
			notes = append(notes, fmt.Sprintf("`%s %s` is not carried over", flag, value))
		}
	}
	return notes
}
