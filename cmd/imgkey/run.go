package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/imgkey/imgkey/internal/dockerapi"
	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/internal/ui"
	"github.com/imgkey/imgkey/resolve"
)

// dockerFlag carries each word that flagsFirst found to be for `docker run`.
const dockerFlag = "docker-flag"

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in this checkout's image",
		ArgsUsage: "[IMAGE] [docker run flags] -- [COMMAND...]",
		Description: "It pulls the image, and mounts the checkout at " + resolve.Workspace + ". With no command, on a terminal, it\n" +
			"opens a shell. A flag that is not listed here goes to `docker run`." + example("imgkey run ci --lazy --gpus all -- pytest"),
		Flags: withProject(
			toggle("", "lazy", "start at once, and fetch files as they are read", "IMGKEY_LAZY"),
			toggle("", "no-push", "do not share what a lazy job read"),
			toggle("", "build", "build the image on a miss, and publish nothing"),
			toggle("", "as-me", "run as you, so that new files are yours", "IMGKEY_AS_ME"),
			&cli.StringSliceFlag{Name: dockerFlag, Hidden: true, KeepSpace: true},
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			request := resolve.JobRequest{
				Flags: in.StringSlice(dockerFlag), Lazy: in.Bool("lazy"), NoPush: in.Bool("no-push"), Build: in.Bool("build"), AsMe: in.Bool("as-me"),
			}
			if err := checkForSlips(request.Flags); err != nil {
				return err
			}
			names := in.Args().Slice()
			if at := slices.Index(names, "--"); at >= 0 {
				names, request.Command = names[:at], names[at+1:]
			} else if len(names) > 1 {
				return fault.Invalid("a -- is missing before the command: write `imgkey run %s`", strings.Join(withDashes(names, request.Flags, in.resolver.Names()), " "))
			}
			var err error
			if request.Image, err = in.image(names); err != nil {
				return err
			}
			if isTerminal(os.Stdin) && isTerminal(os.Stdout) {
				request.Flags, request.Shell = append([]string{"--tty"}, request.Flags...), true
			}
			return runJob(ctx, in.resolver, request)
		}),
	}
}

// checkForSlips finds a mistyped switch of ours among the flags for docker, which has none that is near one.
// It also finds a letter with no value, for which docker would take the image, and then the command for the image.
func checkForSlips(forDocker []string) error {
	for i, flag := range forDocker {
		bare := i+1 == len(forDocker) || strings.HasPrefix(forDocker[i+1], "--")
		if len(flag) == 2 && isFlag(flag) && dockerTakesValue(flag) && bare {
			return fault.Invalid("%s goes to `docker run`, where it needs a value: see `imgkey run --help` for imgkey's own flags", flag)
		}
		name, long := strings.CutPrefix(flag, "--")
		name, _, _ = strings.Cut(name, "=")
		if near := ui.Nearest(name, []string{"lazy", "no-push", "build", "as-me"}); long && near != "" {
			return fault.Invalid("there is no flag --%s: did you mean --%s?", name, near)
		}
	}
	return nil
}

// withDashes puts the -- after the image, or first if the words start with the command.
func withDashes(words, flags, images []string) []string {
	if len(images) == 1 && images[0] != words[0] {
		return slices.Concat(flags, []string{"--"}, words)
	}
	return slices.Concat(words[:1], flags, []string{"--"}, words[1:])
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// jobExit is the exit code of a job, which becomes imgkey's own.
type jobExit int

func (e jobExit) Error() string { return "the job ended with " + strconv.Itoa(int(e)) }

func runJob(ctx context.Context, resolver *resolve.Resolver, request resolve.JobRequest) error {
	docker, err := exec.LookPath(dockerapi.Command())
	if err != nil {
		return fmt.Errorf("there is no %s command on PATH to run the image with: install Docker or Podman", dockerapi.Command())
	}
	job, err := resolver.PrepareJob(ctx, request)
	if err != nil {
		return err
	}
	if !job.Lazy {
		// Becoming docker leaves the terminal, the signals and the exit code to it.
		resolver.Close()
		return syscall.Exec(docker, append([]string{dockerapi.Command()}, job.Args...), os.Environ())
	}
	code, err := attend(exec.CommandContext(context.WithoutCancel(ctx), docker, job.Args...))
	return cmp.Or[error](job.Close(), err, jobExit(code))
}

// attend runs docker as if it were this process.
func attend(docker *exec.Cmd) (code int, err error) {
	docker.Stdin, docker.Stdout, docker.Stderr = os.Stdin, os.Stdout, os.Stderr
	// To read a terminal docker must stay in our group, where it gets the terminal's signals by itself.
	shared := isTerminal(os.Stdin)
	docker.SysProcAttr = &syscall.SysProcAttr{Setpgid: !shared}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)
	if err := docker.Start(); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			if !shared || received != os.Interrupt && received != syscall.SIGQUIT {
				_ = docker.Process.Signal(received) // It may have ended.
			}
		}
	}()
	_ = docker.Wait() // The status tells.
	if status := docker.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return docker.ProcessState.ExitCode(), nil
}
