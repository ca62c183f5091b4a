package evidence

import (
	"path"
	"slices"
	"strings"
)

// Flags is what the arguments of a `docker build` say of its image.
type Flags struct {
	Context, Dockerfile, Target string
	Args, Contexts              map[string]string
	Platforms, Tags             []string
	Secrets, SSH                []string
	Network, ShmSize            string
	// Others are the flags that may bear on the image and have no field here, each with its value.
	Others []string
}

// The flags of `docker build` that take no value, and those that say nothing about the image.
var (
	switches   = strings.Fields("--no-cache --pull --load --push --rm --force-rm --quiet -q --compress --squash")
	immaterial = strings.Fields("--no-cache --pull --load --push --rm --force-rm --quiet -q " +
		"--compress --progress --output -o")
)

// BuildArguments returns what follows `docker build` in a command, and whether it is one.
func BuildArguments(command []string) ([]string, bool) {
	for len(command) > 0 && slices.Contains([]string{"sudo", "time", "exec", "command"}, command[0]) {
		command = command[1:]
	}
	if len(command) == 0 {
		return nil, false
	}
	program := path.Base(command[0])
	if program != "docker" && program != "podman" && IsKnown(program) {
		return nil, false
	}
	for _, words := range [][]string{{"build"}, {"buildx", "build"}, {"image", "build"}} {
		if rest := command[1:]; len(rest) > len(words) && slices.Equal(rest[:len(words)], words) {
			return rest[len(words):], true
		}
	}
	return nil, false
}

// ParseFlags reads the arguments of a `docker build`. Its paths stay as they are written.
func ParseFlags(args []string) Flags {
	f := Flags{Args: map[string]string{}, Contexts: map[string]string{}}
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		if !strings.HasPrefix(word, "-") {
			if IsKnown(word) { // An unknown word mostly stands for more flags.
				f.Context = word
			}
			continue
		}
		flag, value, joined := strings.Cut(word, "=")
		// A flag has no value if that came from a variable which was empty.
		hasValue := len(args) > 0 && !strings.HasPrefix(args[0], "--")
		if !joined && !slices.Contains(switches, flag) && hasValue {
			value = args[0]
			args = args[1:]
		}
		f.set(flag, value)
	}
	return f
}

func (f *Flags) set(flag, value string) {
	name, setting, hasSetting := strings.Cut(value, "=")
	switch {
	case flag == "--build-arg" && hasSetting:
		f.Args[name] = setting
	case flag == "--build-context":
		f.Contexts[name] = setting
	case flag == "-f" || flag == "--file":
		f.Dockerfile = value
	case flag == "-t" || flag == "--tag":
		f.Tags = append(f.Tags, value)
	case flag == "--target":
		f.Target = value
	case flag == "--platform":
		f.Platforms = append(f.Platforms, strings.Split(value, ",")...)
	case flag == "--secret" && !strings.Contains(value, "src=") && !strings.Contains(value, "source="):
		f.Secrets = append(f.Secrets, value)
	case flag == "--ssh":
		f.SSH = append(f.SSH, value)
	case flag == "--network":
		f.Network = value
	case flag == "--shm-size":
		f.ShmSize = value
	case !slices.Contains(immaterial, flag):
		f.Others = append(f.Others, flag+" "+value)
	}
}

// From returns the flags with each path changed.
func (f Flags) From(change func(path string) string) Flags {
	f.Context = change(f.Context)
	if f.Dockerfile != "" {
		f.Dockerfile = change(f.Dockerfile)
	}
	contexts := map[string]string{}
	for name, value := range f.Contexts {
		if !strings.Contains(value, "://") {
			value = change(value)
		}
		contexts[name] = value
	}
	f.Contexts = contexts
	return f
}
