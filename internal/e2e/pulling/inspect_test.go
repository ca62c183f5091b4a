//go:build testbed

package pulling_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
	"github.com/imgkey/imgkey/resolve"
)

func inspect(t *testing.T, m *testbed.Machine, args ...string) resolve.Inspection {
	t.Helper()
	var reports []resolve.Inspection
	printed := m.Output("imgkey", append([]string{"inspect", "--json"}, args...)...)
	testbed.Check(t, json.Unmarshal([]byte(printed), &reports))
	return reports[0]
}

// stepWith returns the one step whose command has a word.
func stepWith(t *testing.T, report resolve.Inspection, word string) resolve.InspectedStep {
	t.Helper()
	for _, step := range report.Steps {
		if strings.Contains(step.Command, word) {
			return step
		}
	}
	t.Fatalf("no step has %q: %+v", word, report.Steps)
	return resolve.InspectedStep{}
}

// stagedProject has a stage beside the image's own two, and in those 2 MB that are deleted and 3 MB that stay.
func stagedProject(t *testing.T, settings string) *project {
	t.Helper()
	p := newProject(t, settings, "")
	p.Commit(testbed.Files{".ci/docker/Dockerfile": fmt.Sprintf(`FROM %[1]s AS low
RUN sleep 1; mkdir -p /opt/big; head -c 3000000 /dev/urandom >/opt/big/data; head -c 2000000 /dev/zero >/junk # %[1]s
FROM %[1]s AS tools
RUN echo %[1]s >/tool
FROM low
COPY --from=tools /tool /
ENV A=b
COPY pin /
RUN rm /junk
`, p.base)})
	return p
}

func TestInspectSaysWhatEachStepCost(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "lazy: true", "lazy: stargz", "layers: delta"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			p := stagedProject(t, settings)
			p.Setenv("GITHUB_ACTOR", "a-bot")
			first := p.build()
			p.Commit(testbed.Files{".ci/docker/pin": "2"})
			second := p.build()

			elsewhere := testbed.NewMachine(t) // It has no engine and no checkout.
			report := inspect(t, elsewhere, first.Ref)
			equal(t, "who built it", report.By+" on "+report.Branch, "a-bot on main")
			equal(t, "the slow step has its time", stepWith(t, report, "sleep 1").Seconds >= 1, true)
			equal(t, "the other stage is listed", stepWith(t, report, "step tools").Size, 0)
			equal(t, "the largest folder", report.Folders[0], resolve.InspectedPath{Path: "/opt/big", Size: 3000000})
			var ofSteps, ofLayers int64
			for _, step := range report.Steps {
				ofSteps += step.Size
			}
			for _, layer := range p.layers(first.Ref) {
				ofLayers += layer.Size
			}
			equal(t, "the size of its steps", ofSteps, ofLayers)
			if settings != "layers: delta" {
				equal(t, "the large step has its layer", stepWith(t, report, "sleep 1").Size > 3000000, true)
				equal(t, "what is deleted", report.Deleted, 2000000)
			}

			report = inspect(t, p.Machine)
			equal(t, "the checkout's image", report.Ref, second.Ref)
			equal(t, "the commit", report.Commit, p.Git("rev-parse", "HEAD"))
			equal(t, "the first step was reused", stepWith(t, report, "sleep 1").Reused, true)
			equal(t, "the edited step was reused", stepWith(t, report, "COPY pin").Reused, false)
			equal(t, "an earlier commit's image", inspect(t, p.Machine, "ci@HEAD~").Ref, first.Ref)
			p.Imgkey("inspect", "ci").OK().Prints("by a-bot", "reused", "█", "/opt/big")
			p.Imgkey("diff", "ci", first.Ref, "HEAD").OK().Prints("pin changed")
		})
	}
}

func TestInspectOfAnImageThatIsOnlyHere(t *testing.T) {
	t.Parallel()
	p := stagedProject(t, "")
	p.Imgkey("inspect").Exits(3, "has no image")
	p.build("--no-push")
	report := inspect(t, p.Machine)
	equal(t, "the slow step has its time", stepWith(t, report, "sleep 1").Seconds >= 1, true)
	equal(t, "what is deleted", report.Deleted, 2000000)
}

func TestInspectNamesWhatNoJobHasRead(t *testing.T) {
	t.Parallel()
	p := newProject(t, "lazy: true", lazySteps)
	p.build()
	runner := p.lazyRunner(testbed.Docker26)
	runner.Imgkey("run", "--lazy", "--network=none", "--", "sh", "-c", readOne).Exits(0, ranLazily)

	report := inspect(t, testbed.NewMachine(t).In(p.Dir))
	var unread []string
	for _, path := range report.Unread {
		unread = append(unread, path.Path)
	}
	equal(t, "the jobs", report.Jobs, 1)
	equal(t, "what is unread", strings.Join(unread, " "), "/data1 /data2 /data4 /data5 /data6 /data7 /data8")
}
