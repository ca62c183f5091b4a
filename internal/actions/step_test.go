package actions

import (
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAStepGetsTheWorkflowsVariablesAndNotTheMachines(t *testing.T) {
	ofRunner := []string{"PATH=/usr/bin:/bin", "HOME=/home/runner", "JAVA_HOME=/opt/java", "LANG=C", "CI=true"}
	ofStep := []string{
		"PATH=/tools:/usr/bin:/bin", "HOME=/home/runner", "JAVA_HOME=/opt/java", "LANG=de", "CI=true",
		"GITHUB_SHA=1", "SHARD=2",
	}
	names, addedPath := beyond(ofRunner, ofStep)
	testbed.Equal(t, "the variables", strings.Join(names, " "), "LANG CI GITHUB_SHA SHARD")
	testbed.Equal(t, "the added folders", addedPath, "/tools:")
}
