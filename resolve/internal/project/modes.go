package project

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/imgkey/imgkey/dockerctx"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
)

// checkModes refuses a build that reads a file of which nobody can tell whether it is meant to be private. To guess
// would either publish it for all to read, or give a umask a say in the image.
func (p *Project) checkModes(ctx context.Context, image *cell) error {
	var unclear, asCheckedOut []string
	p.eachBuildFile(image.Target, func(onDisk string, file dockerctx.File) {
		switch image.modes.CauseOf(file.Entry) {
		case dockerctx.Unclear:
			unclear = append(unclear, onDisk)
		case dockerctx.AsCheckedOut:
			if file.HasContent() {
				asCheckedOut = append(asCheckedOut, onDisk)
			}
		}
	})
	if asCheckedOut != nil && p.Origin(ctx).Commit != "" {
		// git has given its own files that mode. Any other may have been made private on purpose.
		untracked, err := p.Untracked(ctx, asCheckedOut)
		if err != nil {
			return err
		}
		unclear = append(unclear, untracked...)
	}
	if unclear == nil {
		return nil
	}
	slices.Sort(unclear)
	names := each(slices.Compact(unclear), func(onDisk string) string {
		name, _ := filepath.Rel(p.Root, onDisk) // Both are absolute.
		return name
	})
	return fault.Invalid("the mode of %s may be set on purpose, or come from a umask: say which mode the image is to "+
		"have with COPY --chmod, or give it the usual one with `chmod go=u-w`", ui.Abridge(names, ", "))
}
