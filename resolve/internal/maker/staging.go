package maker

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// lostInStaging says what `docker build` would take from the folders, and a checkout cannot hold. It selects the
// files again, from a tree that hides nothing. scratch is a folder in which to find out the umask.
func lostInStaging(b target.Build, scratch string) (lost []string) {
	probe := filepath.Join(scratch, "umask")
	if os.Mkdir(probe, fs.ModePerm) != nil {
		return nil
	}
	info, err := os.Stat(probe)
	if err != nil {
		return nil
	}
	root := revealing{dockerctx.WorkTree("/"), info.Mode().Perm()}
	for i, folder := range b.Folders {
		context := b.Contexts[i]
		context.Tree, context.Includes = dockerctx.Sub(root, strings.TrimPrefix(folder, "/")), slices.Clone(context.Includes)
		for n := range context.Includes {
			context.Includes[n].Tree = root
		}
		selection, _ := b.Analysis.Select(context) // It has worked once, and this is only advice.
		for _, file := range selection.Files {
			if file.Kind != dockerctx.Link && file.Target != "" {
				lost = append(lost, file.Path+" "+file.Target)
			}
		}
	}
	return lost
}

// revealing is a work tree that also lists pipes, sockets and devices. The Target of an entry that is no link says
// what staging loses of it.
type revealing struct {
	dockerctx.WorkTree
	allowed fs.FileMode // by the umask
}

func (r revealing) Stat(name string) (dockerctx.Entry, error) {
	entry, err := r.WorkTree.Stat(name)
	info, absent := os.Lstat("/" + name)
	switch {
	case absent != nil || entry.Kind == dockerctx.Link:
	case err != nil:
		return dockerctx.Entry{Name: path.Base(name), Kind: dockerctx.Regular, Target: "is a pipe, socket or device, and is left out: make it with RUN"}, nil //nolint:nilerr // That is what it reveals.
	case isOdd(info.Mode(), entry.Kind.Mode(), r.allowed):
		entry.Target = fmt.Sprintf("has the mode %04o, and not %s: set that with COPY --chmod", uint32(entry.Kind.Mode()), octal(info.Mode()))
	}
	return entry, err
}

func (r revealing) ReadDir(name string) (entries []dockerctx.Entry, err error) {
	children, err := os.ReadDir("/" + name)
	for _, child := range children {
		if entry, err := r.Stat(path.Join(name, child.Name())); err == nil {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// isOdd reports whether someone has set a mode on purpose, as opposed to the umask or a shared folder's group.
func isOdd(mode, staged, allowed fs.FileMode) bool {
	special := mode&(fs.ModeSticky|fs.ModeSetuid) != 0 || mode&fs.ModeSetgid != 0 && !mode.IsDir()
	private := staged&allowed&^mode&0o044 != 0
	open := mode&^allowed&0o002 != 0
	return special || private || open
}

func octal(mode fs.FileMode) string {
	bits := mode.Perm()
	for flag, bit := range map[fs.FileMode]fs.FileMode{fs.ModeSticky: 0o1000, fs.ModeSetgid: 0o2000, fs.ModeSetuid: 0o4000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("%04o", uint32(bits))
}
