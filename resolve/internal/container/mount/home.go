// Package mount gives an engine an image before its files have arrived.
//
// The engine gets a stub: an image with the real config and one tiny layer. A server mounts the real files over that
// layer's folder, so any docker command can start the stub. The server is a process of its own, which outlasts the
// command that started it and serves every job on the machine.
package mount

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/safefile"
)

// The files of a home. See docs/how-it-works/formats.md.
const (
	folderFile = "mount" // names the engine's folder that may have been mounted on
	imageFile  = "image" // has the stub's ID
	socketFile = "socket"
	logFile    = "log"
)

// manifestDigits is how much of a manifest's digest starts the name of its homes.
const manifestDigits = 12

// home is the folder of one mount in the cache. Its server holds a lock on it for as long as it lives.
type home struct {
	Dir  cachedir.Dir
	Name string
}

// homeOf returns the home of a repository's manifest in one engine.
func homeOf(dir cachedir.Dir, repo string, manifest v1.Hash, engineHost string) home {
	where := hashing.Key(hashing.Text(repo + " " + engineHost + " " + os.Getenv("DOCKER_CONTEXT")))
	return home{Dir: dir, Name: manifest.Hex[:manifestDigits] + where.Hex()[:4]}
}

func homes(dir cachedir.Dir) []home {
	entries, _ := os.ReadDir(dir.Path(cachedir.Mounts)) // The area is made when it is first used.
	var homes []home
	for _, entry := range entries {
		homes = append(homes, home{Dir: dir, Name: entry.Name()})
	}
	return homes
}

func (h home) isOf(manifestHex string) bool {
	return len(h.Name) > manifestDigits && strings.HasPrefix(manifestHex, h.Name[:manifestDigits])
}

// ref returns the stub's name in the engine.
func (h home) ref() string {
	return cachedir.StubRepo + ":" + h.Dir.ID() + "-" + h.Name
}

func (h home) path() string {
	return h.Dir.Path(cachedir.Mounts, h.Name)
}

// startLock is held by whoever starts the server, or cleans up after it.
func (h home) startLock() string {
	return h.Dir.Path(cachedir.Locks, "mount-"+h.Name)
}

// read returns one of the home's small files, or "".
func (h home) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(h.path(), name))
	return string(text)
}

func (h home) write(name, text string) error {
	return safefile.Write(filepath.Join(h.path(), name), []byte(text))
}

// withSocket calls use with a path of the socket that is short enough for the kernel, however long the cache's is.
func (h home) withSocket(use func(path string) error) error {
	folder, err := os.Open(h.path())
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(filepath.Join("/proc/self/fd", strconv.Itoa(int(folder.Fd())), socketFile))
}
