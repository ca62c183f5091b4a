package dockerctx

import (
	"fmt"
	"io/fs"
	"path"
	"sync"

	"golang.org/x/sys/unix"
)

// Mode is a file's permissions as chmod takes them, with the setuid, setgid and sticky bits.
type Mode uint16

const (
	setgid      Mode = 0o2000
	specialBits Mode = 0o7000
	othersRead  Mode = 0o044 // the group's right, and everyone else's
	anyoneWrite Mode = 0o002
)

func (m Mode) String() string { return fmt.Sprintf("%04o", uint16(m)) }

// Modes tells a mode that someone has set on purpose from one that came with the checkout.
// Only the first kind reaches a key and an image.
type Modes struct {
	// sample is the mode of a file that came with the checkout, such as the Dockerfile.
	sample Mode
	// shared means that the checkout's folders pass their group on, so that every new folder is setgid.
	shared bool
	umask  func() Mode
}

// ModesLike takes a file of the tree for a sample of what its checkout gives.
func ModesLike(tree Tree, sample string) Modes {
	// What cannot be read has no mode, like a file of a commit.
	resolved, file, _ := Follow(tree, sample)
	folder, _ := tree.Stat(path.Dir(resolved))
	return Modes{sample: file.OnDisk, shared: folder.OnDisk&setgid != 0, umask: processUmask}
}

var processUmask = sync.OnceValue(func() Mode {
	// It can only be read by setting it. A file that is made meanwhile errs on the private side.
	umask := unix.Umask(0o077)
	unix.Umask(umask)
	return Mode(umask)
})

// String is the same for two that treat all files alike.
func (m Modes) String() string { return fmt.Sprint(m.sample, m.shared) }

// Cause is why a file has other permissions on disk than its kind has.
type Cause int

// The causes.
const (
	// Ordinary permissions differ at most in what does not matter, such as the group's right to write.
	Ordinary Cause = iota
	// AsCheckedOut means that the file is private, as the whole checkout is.
	AsCheckedOut
	// Unclear means that it differs from the checkout, in a way that this process's umask could have caused.
	Unclear
	// OnPurpose means that nothing but a chmod explains it.
	OnPurpose
)

// CauseOf judges the permissions of a file, less its special bits.
func (m Modes) CauseOf(file Entry) Cause {
	closed := othersRead &^ file.OnDisk
	opened := anyoneWrite & file.OnDisk
	switch {
	case file.OnDisk == 0 || m.sample == 0 || closed|opened == 0:
		return Ordinary
	case closed&m.sample == 0 && opened&^m.sample == 0:
		if closed == 0 {
			return Ordinary
		}
		return AsCheckedOut
	case closed&^m.umask() == 0 && opened&m.umask() == 0:
		return Unclear
	default:
		return OnPurpose
	}
}

func (m Modes) isUnusual(file Entry) bool {
	return m.CauseOf(file) != Ordinary || file.OnDisk&specialBits != 0
}

// Apply sets Mode on the files whose mode was set on purpose.
func (m Modes) Apply(files []File) {
	for i := range files {
		files[i].Mode = m.purposeful(files[i].Entry)
	}
}

// purposeful returns zero for a file that has the mode of its kind in a build.
func (m Modes) purposeful(file Entry) Mode {
	special := file.OnDisk & specialBits
	if m.shared && file.Kind == Folder {
		special &^= setgid
	}
	switch {
	case m.CauseOf(file) == OnPurpose || special != 0 && file.OnDisk&anyoneWrite != 0:
		return special | file.OnDisk&Mode(fs.ModePerm)
	case special != 0:
		return special | file.Kind.Mode()
	default:
		return 0
	}
}
