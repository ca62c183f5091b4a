package main

import (
	"bufio"
	"context"
	"fmt"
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
		Description: "It never overwrites a file. For a build.sh it learns each IMAGE, or all that the script lists, by running it\n" +
			"in a copy of the project with a docker that only records." + example("imgkey init --recipe ci-image"),
		Flags: withCommon(
			text("", "recipe", "write the project `NAME`: ci-image, torch or xla"),
			toggle("", "yes", "run the build script without asking"),
		),
		Action: opened(func(ctx context.Context, in invocation) error {
			report, err := in.resolver.Init(ctx, resolve.InitRequest{
				Recipe: in.String("recipe"), Images: in.Args().Slice(),
				MayRun: func(script string) bool {
					return in.Bool("yes") || agrees(ctx, in, "Run "+script+" in a copy of the project, with a docker that only records?")
				},
			})
			if err != nil {
				return err
			}
			if in.Bool("json") {
				return printJSON(in.App.Writer, []resolve.InitReport{report})
			}
			for _, name := range report.Kept {
				logOf(in.Context).Infof("kept your %s", name)
			}
			for _, note := range report.Notes {
				logOf(in.Context).Warnf("%s", note)
			}
			return printLines(in.App.Writer, report.Written)
		}),
	}
}

// agrees asks a question on a terminal. Elsewhere the answer is no.
func agrees(ctx context.Context, in invocation, question string) bool {
	if !isTerminal(os.Stdin) {
		return false
	}
	fmt.Fprint(in.App.ErrWriter, question+" [y/N] ")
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
