package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/imgkey/imgkey/internal/testbed"
)

var update = flag.Bool("update", false, "write the generated pages of the reference")

const generatedNotice = "This page is generated from the code by `go test ./cmd/imgkey -update`."

func TestTheReferenceIsThatOfTheCode(t *testing.T) {
	pages := map[string]string{
		"commands.md":    commandsPage(),
		"config-keys.md": configPage(t),
	}
	for name, page := range pages {
		path := filepath.Join(testbed.Root(), "docs", "reference", name)
		if *update {
			testbed.Check(t, os.WriteFile(path, []byte(page), 0o644))
		}
		if testbed.Read(t, path) != page {
			t.Errorf("%s is out of date: run `go test ./cmd/imgkey -update`", name)
		}
	}
}

func commandsPage() string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands and flags\n\n%s\n\n", generatedNotice)
	page.WriteString("Flags work before and after arguments. " +
		"No IMAGE means all of them, and the name of a matrix means all of its cells.\n")

	app := newApp()
	for _, command := range app.VisibleCommands() {
		description, example, _ := strings.Cut(command.Description, exampleHeading)
		fmt.Fprintf(&page, "\n## %s\n\n", command.Name)
		fmt.Fprintf(&page, "```text\n%s\n```\n\n", synopsis(command))
		page.WriteString(wrap("", sentence(command.Usage)+" "+description))
		fmt.Fprintf(&page, "\nFor example: `%s`\n", example)
		own := flagsIn(command, ownGroup)
		for _, group := range rareGroups {
			own = append(own, flagsIn(command, group)...)
		}
		page.WriteString(flagTable(own))
	}

	page.WriteString("\n## Shared flags\n\n")
	page.WriteString("Most commands take these. `imgkey COMMAND --help` lists those that one does.\n")
	for _, group := range sharedGroups {
		fmt.Fprintf(&page, "\n### %s\n", strings.TrimSuffix(group, ":"))
		page.WriteString(flagTable(flagsIn(app.Command("resolve"), group)))
	}
	return page.String()
}

func flagTable(flags []cli.Flag) string {
	if len(flags) == 0 {
		return ""
	}
	escape := strings.NewReplacer("|", `\|`).Replace

	var table strings.Builder
	table.WriteString("\n| flag | does |\n|---|---|\n")
	for _, flag := range flags {
		name, usage := describeFlag(flag)
		usage, variable, hasVariable := strings.Cut(usage, " [$")
		usage = sentence(usage)
		if hasVariable {
			usage += " `" + strings.TrimSuffix(variable, "]") + "` sets it too."
		}
		fmt.Fprintf(&table, "| `%s` | %s |\n", escape(name), escape(usage))
	}
	return table.String()
}

// schemaObject is a part of the config's schema. A test of package config checks the schema against the code.
type schemaObject struct {
	Description string
	Properties  json.RawMessage         // A map would lose their order.
	Defs        map[string]schemaObject `json:"$defs"`
}

func configPage(t *testing.T) string {
	t.Helper()
	text := testbed.Read(t, testbed.Root(), "docs/imgkey.schema.json")
	var schema schemaObject
	testbed.Check(t, json.Unmarshal([]byte(text), &schema))
	var topLevel map[string]schemaObject
	testbed.Check(t, json.Unmarshal(schema.Properties, &topLevel))

	var page strings.Builder
	fmt.Fprintf(&page, "# Config keys\n\n%s\n\n", generatedNotice)
	page.WriteString("[imgkey.yaml](config.md) explains the file, its matrices and its templates.\n")
	page.WriteString(keySection(t, "At the top", schema))
	page.WriteString(keySection(t, "An image", schema.Defs["image"]))
	page.WriteString(keySection(t, "An image's run", schema.Defs["run"]))
	page.WriteString(keySection(t, "A source", schema.Defs["source"]))
	page.WriteString(keySection(t, "prune", topLevel["prune"]))
	return page.String()
}

// keySection returns a heading, and a table of an object's keys in the order of the schema.
func keySection(t *testing.T, title string, object schemaObject) string {
	t.Helper()
	var section strings.Builder
	fmt.Fprintf(&section, "\n## %s\n\n| key | means |\n|---|---|\n", title)

	properties := json.NewDecoder(bytes.NewReader(object.Properties))
	testbed.Must(properties.Token()) // The opening brace.
	for properties.More() {
		name := testbed.Must(properties.Token())
		var property schemaObject
		testbed.Check(t, properties.Decode(&property))
		if property.Description == "" {
			t.Errorf("the schema does not describe %s", name)
		}
		fmt.Fprintf(&section, "| `%s` | %s |\n", name, property.Description)
	}
	return section.String()
}
