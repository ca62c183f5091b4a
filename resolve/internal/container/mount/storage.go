package mount

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/imgkey/imgkey/cache"
)

// This file reaches into the engine's own folders, which takes root.

// The databases that containerd keeps open, by the end of their paths.
const (
	snapshotsDatabase = "/metadata.db"
	contentDatabase   = "/io.containerd.metadata.v1.bolt/meta.db"
)

var errOutOfSight = errors.New("the engine's files are out of this process's sight, as a remote engine's are")

// storage is where an engine may have put a layer.
type storage struct {
	folders      []string // with its files
	blobsFolders []string // with its tar stream, which only containerd keeps
}

// containerdStorage asks each running containerd where it keeps things, by the databases that it has open.
// No API of Docker's tells.
func containerdStorage() storage {
	var s storage
	for _, path := range filesOpenIn("containerd") {
		if folder, ok := strings.CutSuffix(path, snapshotsDatabase); ok {
			snapshots, _ := os.ReadDir(filepath.Join(folder, "snapshots")) // Another plugin's folder has none.
			for _, snapshot := range snapshots {
				s.folders = append(s.folders, filepath.Join(folder, "snapshots", snapshot.Name(), "fs"))
			}
		}
		if root, ok := strings.CutSuffix(path, contentDatabase); ok {
			s.blobsFolders = append(s.blobsFolders, filepath.Join(root, "io.containerd.content.v1.content/blobs/sha256"))
		}
	}
	return s
}

// filesOpenIn returns the paths that the processes of a program have open. It passes over those that end meanwhile.
func filesOpenIn(program string) []string {
	var paths []string
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if name, _ := os.ReadFile(process + "/comm"); string(name) != program+"\n" {
			continue
		}
		descriptors, _ := filepath.Glob(process + "/fd/*")
		for _, descriptor := range descriptors {
			if path, err := os.Readlink(descriptor); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// find returns the folder that has the marker.
func (s storage) find(m marker) (string, error) {
	for _, folder := range s.folders {
		if content, _ := os.ReadFile(filepath.Join(folder, m.name)); string(content) == m.content {
			return folder, nil
		}
	}
	return "", errOutOfSight
}

// spoil makes the engine's copy of the stub's layer differ from its digest. No registry then takes the stub, or an
// image that was made from it, under any name. No other image has this layer.
func (s storage) spoil(folder string, m marker, layer cache.Blob) error {
	if err := overwrite(filepath.Join(folder, m.name), int64(len(m.content))); err != nil {
		return err
	}
	for _, blobs := range s.blobsFolders {
		err := overwrite(filepath.Join(blobs, layer.Digest.Hex), layer.Size)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func overwrite(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(make([]byte, size)); err != nil {
		return err
	}
	return file.Sync()
}
