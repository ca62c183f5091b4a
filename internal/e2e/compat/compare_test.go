//go:build testbed

package compat_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

// answersTheSame runs each command with a release and with this code. Their JSON may differ only by new fields.
func answersTheSame(t *testing.T, m *testbed.Machine, old string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		args := strings.Fields(command)
		now := m.Output("imgkey", args...)
		before := m.Output(old, args...)

		same := now == before
		if slices.Contains(args, "--json") {
			same = extends(stableItems(t, now), stableItems(t, before))
		}
		if !same {
			t.Errorf("`%s` gave\n%s\nand now gives\n%s", command, before, now)
		}
	}
}

// stableItems parses a command's JSON, and leaves out what two runs need not agree on.
func stableItems(t *testing.T, text string) []any {
	t.Helper()
	var items []map[string]any
	testbed.Check(t, json.Unmarshal([]byte(text), &items))

	var stable []any
	for _, item := range items {
		if item["place"] == "digests" {
			continue // Any command may write these, as soon as a file is old enough to be remembered.
		}
		if _, ok := item["reason"]; ok {
			item["reason"] = "" // It is for people, and may be reworded.
		}
		stable = append(stable, item)
	}
	return stable
}

func parseJSON(t *testing.T, text string) any {
	t.Helper()
	var value any
	testbed.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

// extends reports whether the JSON value now is the same as before, except that its objects may have more fields.
func extends(now, before any) bool {
	switch before := before.(type) {
	case map[string]any:
		object, ok := now.(map[string]any)
		return ok && extendsObject(object, before)
	case []any:
		array, ok := now.([]any)
		return ok && slices.EqualFunc(array, before, extends)
	default:
		return reflect.DeepEqual(now, before)
	}
}

func extendsObject(now, before map[string]any) bool {
	for name, oldValue := range before {
		value, ok := now[name]
		if !ok || !extends(value, oldValue) {
			return false
		}
	}
	return true
}

func TestJSONMayOnlyGainFields(t *testing.T) {
	const before = `[{"a": 1, "b": {"c": null}}]`
	allowed := map[string]bool{
		before: true,
		`[{"a": 1, "b": {"c": null, "d": 2}, "e": 3}]`: true,
		`[{"a": 2, "b": {"c": null}}]`:                 false,
		`[{"a": "1", "b": {"c": null}}]`:               false,
		`[{"a": 1, "b": {}}]`:                          false,
		`[{"a": 1, "b": {"c": null}}, {}]`:             false,
		`[]`:                                           false,
	}
	for now, want := range allowed {
		testbed.Equal(t, now, extends(parseJSON(t, now), parseJSON(t, before)), want)
	}
}
