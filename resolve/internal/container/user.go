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
	return j.asImageUser(ctx, api, string(passwd))
}

func (j Job) asImageUser(ctx context.Context, api *client.Client, passwd string) ([]string, error) {
	image, err := api.ImageInspect(ctx, j.Image)
	if err != nil {
		return nil, err
	}
	user, _, _ := strings.Cut(cmp.Or(image.Config.User, "0"), ":")
	home := homeOf(user, image.Config.Env, passwd)

	var flags []string
	for _, name := range slices.Sorted(maps.Keys(j.Settings.Caches)) {
		at := j.Settings.Caches[name]
		if rest, atHome := strings.CutPrefix(at, "~/"); atHome {
			at = path.Join(home, rest)
		}
		if user == "0" || user == "root" { // pip would not use a folder that is the caller's.
			flags = append(flags, mount("volume", "imgkey-"+j.id()+"-"+name, at)...)
			continue
		}
		// A new volume would be root's. On this machine, the folder above keeps others out.
		folder := j.Dir.Path(cachedir.Homes, j.id(), name)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chmod(folder, 0o777); err != nil {
			return nil, err
		}
		flags = append(flags, bind(folder, at)...)
	}
	return flags, nil
}

func (j Job) id() string { return shortHash(j.Project) }

func shortHash(text string) string { return hashing.Key(hashing.Text(text)).Hex()[:12] }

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
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Getuid() != 0 || uidErr != nil || gidErr != nil {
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
	user := fmt.Sprint(uid, ":", gid)
	if dockerapi.Has(info, "rootless") {
		user = "0:0" // There the caller is the container's root.
	}
	own := j.Dir.Path(cachedir.Homes, fmt.Sprint(j.id(), "-", uid))

	// The caller's line comes first, so that it wins over a user of the image with the same number.
	passwdFile := filepath.Join(own, "passwd-"+shortHash(passwd+user))
	if err := writeReadable(passwdFile, "imgkey:x:"+user+"::"+myHome+":/bin/sh\n"+passwd); err != nil {
		return nil, err
	}
	flags := append([]string{"--user=" + user, "--env=HOME=" + myHome}, bind(passwdFile, "/etc/passwd", "readonly")...)

	folders := map[string]string{"home": myHome}
	for name, at := range j.Settings.Caches {
		if !strings.HasPrefix(at, "~/") { // The home lasts anyway.
			folders["cache-"+name] = at
		}
	}
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		folder := filepath.Join(own, name)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chown(folder, uid, gid); err != nil {
			return nil, err
		}
		flags = append(flags, bind(folder, folders[name])...)
	}
	return flags, nil
}
