package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/testbed"
)

var update = flag.Bool("update", false, "write the generated pages of the reference")

const generated = "\n\nThis page is generated from the code by `go test ./cmd/imgkey -update`.\n"

func flagTable(flags []cli.Flag) (table string) {
	for _, each := range flags {
		name, usage := spellFlag(each)
		usage, variable, _ := strings.Cut(usage, " [$")
		if usage = sentence(usage); variable != "" {
			usage += " `" + strings.TrimSuffix(variable, "]") + "` sets it too."
		}
		table += fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), strings.ReplaceAll(usage, "|", `\|`))
	}
	if table == "" {
		return ""
	}
	return "\n| flag | does |\n|---|---|\n" + table
}

func commandsPage() string {
	app := newApp()
	page := "# Commands and flags" + generated +
		"\nFlags work before and after arguments. No IMAGE means all of them, and the name of a matrix means all of its cells.\n"
	for _, command := range app.VisibleCommands() {
		text, example, _ := strings.Cut(command.Description, exampleHeading)
		page += fmt.Sprintf("\n## %s\n\n```text\n%s\n```\n\n%s\nFor example: `%s`\n%s", command.Name,
			strings.TrimSpace("imgkey "+command.Name+" "+command.ArgsUsage), wrap("", sentence(command.Usage)+" "+text), example, flagTable(flagsIn(command, "")))
	}
	page += "\n## Shared flags\n\nMost commands take these. `imgkey COMMAND --help` lists those that one does.\n"
	for _, group := range []string{placeGroup, registryGroup, imageGroup, builderGroup, outputGroup} {
		page += "\n### " + strings.TrimSuffix(group, ":") + "\n" + flagTable(flagsIn(app.Command("resolve"), group))
	}
	return page
}

// schemaObject is read from the schema, which another test holds to the keys of the config.
type schemaObject struct {
	Description string
	Properties  json.RawMessage
	Defs        map[string]schemaObject `json:"$defs"`
}

func configPage(t *testing.T) string {
	t.Helper()
	var schema schemaObject
	testbed.Check(t, json.Unmarshal([]byte(testbed.Read(t, testbed.Root(), "docs/imgkey.schema.json")), &schema))
	var top map[string]schemaObject
	testbed.Check(t, json.Unmarshal(schema.Properties, &top))
	page := "# Config keys" + generated + "\n[imgkey.yaml](config.md) explains the file, its matrices and its templates.\n"
	for _, section := range []struct {
		title string
		schemaObject
	}{{"At the top", schema}, {"An image", schema.Defs["image"]}, {"An image's run", schema.Defs["run"]}, {"A source", schema.Defs["source"]}, {"prune", top["prune"]}} {
		page += "\n## " + section.title + "\n\n| key | means |\n|---|---|\n"
		keys := json.NewDecoder(bytes.NewReader(section.Properties)) // A map would lose their order.
		for testbed.Must(keys.Token()); keys.More(); {
			var key schemaObject
			name := testbed.Must(keys.Token())
			if testbed.Check(t, keys.Decode(&key)); key.Description == "" {
				t.Errorf("the schema does not describe %s", name)
			}
			page += fmt.Sprintf("| `%s` | %s |\n", name, key.Description)
		}
	}
	return page
}

func TestTheReferenceIsThatOfTheCode(t *testing.T) {
	for name, page := range map[string]string{"commands.md": commandsPage(), "config-keys.md": configPage(t)} {
		path := testbed.Root() + "/docs/reference/" + name
		if *update {
			testbed.Check(t, os.WriteFile(path, []byte(page), 0o644))
		}
		if testbed.Read(t, path) != page {
			t.Errorf("%s is out of date: run `go test ./cmd/imgkey -update`", name)
		}
	}
}

func TestHelpFitsATerminal(t *testing.T) {
	app := newApp()
	help := appHelp(app)
	for _, command := range app.VisibleCommands() {
		help += commandHelp(command)
	}
	for line := range strings.Lines(help) {
		if utf8.RuneCountInString(strings.TrimSuffix(line, "\n")) > helpWidth {
			t.Errorf("too wide: %s", line)
		}
	}
}
