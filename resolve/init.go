package resolve

import (
	"context"

	"github.com/imgkey/imgkey/resolve/internal/project/scaffold"
)

type (
	// InitRequest says what Init writes.
	InitRequest = scaffold.Request
	// InitReport is what Init did.
	InitReport = scaffold.Report
)

// Init writes imgkey.yaml for the project as it is, or a recipe. It never overwrites a file.
func (r *Resolver) Init(ctx context.Context, request InitRequest) (InitReport, error) {
	return scaffold.Write(ctx, r.machine.Dir, r.project, request)
}
