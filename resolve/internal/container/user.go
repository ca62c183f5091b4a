package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/client"

	"github.com/imgkey/imgkey/hashing"
	"github.com/imgkey/imgkey/internal/cachedir"
	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/safefile"
)

// myHome is the home of a caller that runs as itself.
const myHome = "/home/imgkey"

// user returns the flags for the container's user, and for the caches, which belong to that user.
func (j Job) user(ctx context.Context) ([]string, error) {
	if !j.AsMe && len(j.Settings.Caches) == 0 {
		return nil, nil
	}
	api, err := dockerapi.New()
	if err != nil {
		return nil, err
	}
	passwd, err := dockerapi.ReadFile(ctx, api, j.Image, "/etc/passwd")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the image's users: %w", err)
	}
	if j.AsMe {
		return j.asMe(ctx, api, string(passwd))
	}
	image, err := api.ImageInspect(ctx, j.Image)
	if err != nil {
		return nil, err
	}
	var flags []string
	user, _, _ := strings.Cut(cmp.Or(image.Config.User, "0"), ":")
	for _, name := range slices.Sorted(maps.Keys(j.Settings.Caches)) {
		at := atHome(j.Settings.Caches[name], homeOf(user, image.Config.Env, string(passwd)))
		if user == "0" || user == "root" { // pip would leave alone a folder of the caller's.
			flags = append(flags, mount("volume", "imgkey-"+j.id()+"-"+name, at)...)
			continue
		}
		// A new volume would be root's. On this machine, the folder above keeps others out.
		folder := j.Dir.Path(cachedir.Homes, j.id(), name)
		flags, err = append(flags, bind(folder, at)...), errors.Join(err, os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o777))
	}
	return flags, err
}

func (j Job) id() string { return hashing.Key(hashing.Text(j.Project)).Hex()[:12] }

func atHome(at, home string) string {
	if rest, ok := strings.CutPrefix(at, "~/"); ok {
		return path.Join(home, rest)
	}
	return at
}

// homeOf finds an image's HOME as the engine does.
func homeOf(user string, env []string, passwd string) string {
	for _, pair := range env {
		if home, ok := strings.CutPrefix(pair, "HOME="); ok {
			return home
		}
	}
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 5 && (fields[0] == user || fields[2] == user) {
			return fields[5]
		}
	}
	return "/"
}

// caller is whoever ran sudo, if someone did.
func caller() (uid, gid int) {
	uid, noUID := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, noGID := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Getuid() != 0 || noUID != nil || noGID != nil {
		return os.Getuid(), os.Getgid()
	}
	return uid, gid
}

// asMe gives the caller a name, a home and caches, which last from run to run in the cache folder.
func (j Job) asMe(ctx context.Context, api *client.Client, passwd string) ([]string, error) {
	info, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	uid, gid := caller()
	own, user := j.Dir.Path(cachedir.Homes, fmt.Sprint(j.id(), "-", uid)), fmt.Sprint(uid, ":", gid)
	if dockerapi.Has(info, "rootless") {
		user = "0:0" // There the caller is the container's root.
	}
	passwdFile := filepath.Join(own, "passwd-"+hashing.Key(hashing.Text(passwd + user)).Hex()[:12])
	flags := slices.Concat([]string{"--user=" + user, "--env=HOME=" + myHome}, bind(own+"/home", myHome), bind(passwdFile, "/etc/passwd", "readonly"))
	folders := []string{"home"}
	for _, name := range slices.Sorted(maps.Keys(j.Settings.Caches)) {
		if at := j.Settings.Caches[name]; !strings.HasPrefix(at, "~/") { // The home lasts anyway.
			folders, flags = append(folders, "cache-"+name), append(flags, bind(own+"/cache-"+name, at)...)
		}
	}
	for _, name := range folders {
		err = errors.Join(err, os.MkdirAll(filepath.Join(own, name), 0o700), os.Chown(filepath.Join(own, name), uid, gid))
	}
	// First, so that it wins over a user of the image with the same number.
	me := "imgkey:x:" + user + "::" + myHome + ":/bin/sh\n"
	return flags, errors.Join(err, safefile.Write(passwdFile, []byte(me+passwd)), os.Chmod(passwdFile, 0o644))
}
