package mount

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/imgkey/imgkey/internal/scratch"
	"github.com/imgkey/imgkey/internal/ui"
)

// gcPercent is below Go's 100, since most of a server's memory is the list of files, which stays.
const gcPercent = 40

// IsServer reports whether this process was started as a server, and so must call Main.
func IsServer() bool {
	return len(os.Args) == 2 && os.Args[1] == ServerArgument
}

// Main is the life of a server's process. It returns the exit code.
func Main() int {
	log := ui.New(os.Stderr, ui.Verbose)
	if err := serve(log); err != nil {
		log.Errorf("%v", err)
		return 1
	}
	return 0
}

func serve(log *ui.Log) error {
	var s start
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		return fmt.Errorf("%s is for `imgkey pull --lazy` to start: %w", ServerArgument, err)
	}
	// From here on it is the user: the cache's files are theirs, and so are the credential helpers that it runs.
	if err := become(s.UID, s.GID, s.Groups); err != nil {
		return fmt.Errorf("becoming the user: %w", err)
	}
	setEnvironment(s.Env)
	debug.SetGCPercent(gcPercent)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	folder, err := os.Stat(s.Home.path())
	if err != nil {
		return err
	}
	owned, err := scratch.Take(ctx, s.Home.path())
	if err != nil {
		return err
	}
	defer owned.Release()
	listener, err := s.Home.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println("ready")

	retired, err := run(ctx, s.Home, listener, log)

	// If someone has deleted the cache, the folder may be a later server's by now.
	if now, statErr := os.Stat(owned.Path); retired && statErr == nil && os.SameFile(folder, now) {
		owned.Remove()
	}
	return err
}

func (h home) listen() (*net.UnixListener, error) {
	var listener *net.UnixListener
	err := h.withSocket(func(path string) (err error) {
		os.Remove(path) // A server that was killed has left it.
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // Its path meant something only while the folder was open.
	return listener, nil
}

// setEnvironment replaces the environment. A variable that stays is never unset meanwhile.
func setEnvironment(env []string) {
	kept := map[string]bool{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		os.Setenv(name, value)
		kept[name] = true
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); !kept[name] {
			os.Unsetenv(name)
		}
	}
}
