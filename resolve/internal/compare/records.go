package compare

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/imgkey/imgkey/internal/rootfs"
)

// dpkgListFolder has a NAME.list, or a NAME:ARCH.list, for each installed package.
const dpkgListFolder = "/var/lib/dpkg/info"

// Package is an installed package, with the size of those of its files that the image has.
type Package struct {
	Manager string `json:"manager"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Size    int64  `json:"size"`
}

// A record is what one file of a package manager says. One that does not parse says nothing.
type record struct {
	installed
	files []string    // absolute paths
	debs  []installed // of dpkg's database, which alone has their versions
}

// isRecord reports whether parseRecord has a use for a layer's entry.
func isRecord(header *tar.Header) bool {
	if header.Typeflag != tar.TypeReg || header.Size > maxFileSize {
		return false
	}
	name := path.Clean("/" + header.Name)
	_, listsFiles := packageListedBy(name)
	return listsFiles || name == "/"+dpkgStatusPath
}

// packageListedBy returns the package whose files are listed at an absolute path.
func packageListedBy(name string) (installed, bool) {
	folder, base := path.Dir(name), path.Base(name)
	switch {
	case folder == dpkgListFolder && path.Ext(base) == ".list":
		deb, _, _ := strings.Cut(strings.TrimSuffix(base, ".list"), ":")
		return installed{manager: "deb", name: deb}, true
	case base == "RECORD":
		return packageAt(folder)
	case path.Ext(base) == ".json":
		return packageAt(name)
	default:
		return installed{}, false
	}
}

func parseRecord(name string, content []byte) record {
	name = path.Clean("/" + name)
	owner, listsFiles := packageListedBy(name)
	if !listsFiles {
		return record{debs: debPackages(content)}
	}

	var files []string
	root := path.Dir(path.Dir(name))
	switch owner.manager {
	case "deb":
		root = "/"
		files = strings.Split(string(content), "\n")
	case "conda":
		var meta struct{ Files []string }
		_ = json.Unmarshal(content, &meta)
		files = meta.Files
	case "pip":
		rows, _ := csv.NewReader(bytes.NewReader(content)).ReadAll()
		for _, row := range rows {
			files = append(files, row[0])
		}
	}
	for i, file := range files {
		files[i] = path.Join(root, file)
	}
	return record{installed: owner, files: files}
}

// sizedPackages returns the packages that take space, the largest first. Each file counts for one package only.
func sizedPackages(tree rootfs.FS, records map[*rootfs.Inode]record) []Package {
	debVersions := map[string]string{}
	for _, deb := range records[tree.Find(dpkgStatusPath)].debs {
		debVersions[deb.name] = deb.version
	}
	var standing []record
	for _, file := range tree.All() {
		if r := records[file]; r.files != nil {
			standing = append(standing, r)
		}
	}
	// conda and dpkg install pip's records too, so pip gets only the files that they do not claim.
	slices.SortStableFunc(standing, func(a, b record) int { return cmp.Compare(a.manager, b.manager) })

	packages := []Package{}
	claims := claims{tree: tree, folders: map[string]*rootfs.Inode{}, taken: map[*rootfs.Inode]bool{}}
	for _, r := range standing {
		p := Package{Manager: r.manager, Name: r.name, Version: cmp.Or(r.version, debVersions[r.name])}
		for _, name := range r.files {
			p.Size += claims.take(name)
		}
		if p.Size > 0 {
			packages = append(packages, p)
		}
	}
	slices.SortStableFunc(packages, func(a, b Package) int { return cmp.Compare(b.Size, a.Size) })
	return packages
}

// claims hands out each file of an image once.
type claims struct {
	tree    rootfs.FS
	folders map[string]*rootfs.Inode // by the path that a record gives, which may pass through a link such as /lib
	taken   map[*rootfs.Inode]bool
}

// take returns the size of a file that nobody has taken, and otherwise 0.
func (c claims) take(name string) int64 {
	dir := path.Dir(name)
	folder, known := c.folders[dir]
	if !known {
		folder = c.tree.Find(c.tree.Follow(dir))
		c.folders[dir] = folder
	}
	if folder == nil {
		return 0
	}
	file := folder.Children[path.Base(name)]
	if file == nil || c.taken[file] {
		return 0
	}
	c.taken[file] = true
	return file.Header.Size
}
