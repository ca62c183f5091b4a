package target

import "github.com/imgkey/imgkey/cache"

// Owner is whose an image is: a repository, and the project's folder in it. Outside git it has no repository.
type Owner struct{ Repository, Folder string }

// Unknown is the owner of what is built where git will not say. Nothing is ever its to delete.
var Unknown = Owner{Folder: "?"}

// OwnerOf reads an image's record. The folder is empty for an image of the first release.
func OwnerOf(meta cache.Meta) Owner { return Owner{meta.Source, meta.Project} }

// MayBe reports whether a recorded owner is this one, or would be if it had recorded its folder.
func (o Owner) MayBe(recorded Owner) bool {
	return o != Unknown && recorded.Repository == o.Repository && (recorded.Folder == o.Folder || recorded.Folder == "")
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
	Commit   string // empty outside git, and before the first commit
	Branch   string
	Mainline bool  // known to be neither a pull request nor a side branch
	Problem  error // why the owner is Unknown
}
