package target

import "github.com/imgkey/imgkey/cache"

// Owner is whose an image is: a repository, and the project's folder in it. Outside git it has no repository.
type Owner struct{ Repository, Folder string }

// Unknown is the owner of what is built where git will not say. Nothing is ever its to delete.
var Unknown = Owner{Folder: "?"}

// OwnerOf reads an image's record. The folder is empty for an image of the first release.
func OwnerOf(meta cache.Meta) Owner { return Owner{Repository: meta.Source, Folder: meta.Project} }

// MayBe reports whether a recorded owner is this one, or would be if it had recorded its folder.
func (o Owner) MayBe(recorded Owner) bool {
	sameFolder := recorded.Folder == o.Folder || recorded.Folder == ""
	return o != Unknown && recorded.Repository == o.Repository && sameFolder
}

// String returns REPOSITORY, or REPOSITORY//FOLDER for a project below its root.
func (o Owner) String() string {
	if o.Folder == "" || o.Folder == "." {
		return o.Repository
	}
	return o.Repository + "//" + o.Folder
}

// Origin is where a checkout comes from.
type Origin struct {
	Owner
	Home    string // a digest of the machine and the folder, if there is no repository to name
	Commit  string // empty outside git, and before the first commit
	Problem error  // why the owner is Unknown
}

// Meta returns the part of a record that says whose an image is.
func (o Origin) Meta() cache.Meta {
	return cache.Meta{Source: o.Repository, Project: o.Folder, Home: o.Home}
}

// Trees tells what a hash names in the project's git repository.
type Trees interface {
	// IsTree also reports whether the repository knows the hash at all.
	IsTree(hash string) (isTree, known bool)
	Close()
}
