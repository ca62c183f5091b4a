package proc

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestStoppingACommandStopsItsChildren(t *testing.T) {
	output, w, err := os.Pipe()
	testbed.Check(t, err)
	defer output.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	go func() {
		_, _ = output.Read(make([]byte, 1))
		cancel(cause)
	}()
	cmd := exec.CommandContext(ctx, "sh", "-c", `(trap '' TERM; echo; sleep 60; echo survived) & wait`)
	cmd.Stdout = w
	if err := Run(ctx, cmd); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
	w.Close()
	if rest := testbed.Must(io.ReadAll(output)); len(rest) > 0 {
		t.Errorf("its child wrote %q", rest)
	}
}
