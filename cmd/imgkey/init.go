package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/resolve"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "write imgkey.yaml for this repository, or a recipe",
		ArgsUsage: "[IMAGE...]",
		Description: "It never overwrites a file. For a build.sh it learns each IMAGE, or all that the script lists, " +
			"by running it in a copy of the project with a docker that only records." +
			example("imgkey init --recipe ci-image"),
		Flags: withCommonFlags(
			stringFlag(ownGroup, "recipe", "write the project `NAME`: ci-image, torch or xla"),
			boolFlag(ownGroup, "yes", "run the build script without asking"),
		),
		Action: withResolver(runInit),
	}
}

func runInit(ctx context.Context, in invocation) error {
	mayRun := func(script string) bool {
		question := "Run " + script + " in a copy of the project, with a docker that only records?"
		return in.Bool("yes") || confirm(ctx, in.App.ErrWriter, question)
	}
	report, err := in.resolver.Init(ctx, resolve.InitRequest{
		Recipe: in.String("recipe"),
		Images: in.Args().Slice(),
		MayRun: mayRun,
	})
	if err != nil {
		return err
	}
	if in.Bool("json") {
		return printJSON(in.App.Writer, []resolve.InitReport{report})
	}

	log := logOf(in.Context)
	for _, name := range report.Kept {
		log.Infof("kept your %s", name)
	}
	for _, note := range report.Notes {
		log.Warnf("%s", note)
	}
	return printLines(in.App.Writer, report.Written)
}

// confirm asks a yes-or-no question on a terminal. Without one, the answer is no.
func confirm(ctx context.Context, w io.Writer, question string) bool {
	if !isTerminal(os.Stdin) {
		return false
	}
	fmt.Fprint(w, question+" [y/N] ")

	// A read cannot be cancelled, so it must not hold up a Ctrl-C.
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
