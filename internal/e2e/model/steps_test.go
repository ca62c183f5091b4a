//go:build testbed

package model_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

// step is one thing that someone does in a checkout. Its error is a fault of imgkey's.
type step func(*checkout) error

func (w *world) pickStep() step {
	steps := []step{
		w.edit, w.writeIgnoredFile, w.setVariable, w.commitCode, w.takeTwinsCommit, w.turnLazy, w.tagByHand,
		w.resolve, w.resolve, w.resolveLocally, w.resolveWithTier, w.resolveOnePlatform, w.mergePullRequest,
		w.refresh, w.refreshByParts, w.refreshAndRollBack, w.refreshAndRollBack, w.rollBack,
		w.promote, w.prune, w.prune, w.carry,
	}
	if w.hasEngines() {
		steps = append(steps, w.commitBrokenCode, w.pull, w.pullLazily, w.missOnEmptyBuilder, w.missAfterRollback)
	}
	return steps[w.random.IntN(len(steps))]
}

// secret returns a text that no commit will have.
func (w *world) secret() string {
	text := fmt.Sprintf("secret-%d-", len(w.log))
	w.secrets[text] = true
	return text
}

func (w *world) edit(c *checkout) error { return w.writeSecret(c, "code") }

func (w *world) writeIgnoredFile(c *checkout) error { return w.writeSecret(c, ".env") }

func (w *world) writeSecret(c *checkout, file string) error {
	c.files[file] = w.secret()
	w.say(c, "write %s to %s", c.files[file], file)
	w.write(c)
	return w.resolve(c)
}

func (w *world) setVariable(c *checkout) error {
	c.variable = w.secret()
	w.say(c, "export V=%s", c.variable)
	return w.resolve(c)
}

// tidy makes a checkout a clean one.
func (w *world) tidy(c *checkout) {
	c.files = maps.Clone(c.committed)
	c.variable = ""
	w.say(c, "discard the edits and the variable")
	w.write(c)
}

func (w *world) commitCode(c *checkout) error {
	c.files["code"] = fmt.Sprintf("commit-%d", len(w.log))
	w.say(c, "commit %s", c.files["code"])
	w.commit(c)
	return nil
}

func (w *world) commitBrokenCode(c *checkout) error {
	c.files["code"] = fmt.Sprintf("%s-%d", broken, len(w.log))
	w.say(c, "commit %s", c.files["code"])
	w.commit(c)
	if err := w.resolve(c); err != nil {
		return err
	}
	return w.commitCode(c)
}

func (w *world) takeTwinsCommit(c *checkout) error {
	c.files = maps.Clone(w.twin(c).committed)
	w.say(c, "take the other machine's commit")
	w.commit(c)
	return nil
}

func (w *world) switchTo(c *checkout, branch string) {
	w.say(c, "switch to %s", branch)
	c.Git("checkout", "-q", "-B", branch)
}

func (w *world) mergePullRequest(c *checkout) error {
	w.tidy(c)
	w.switchTo(c, "topic")
	if err := w.commitCode(c); err != nil {
		return err
	}
	if err := w.resolve(c); err != nil {
		return err
	}
	w.switchTo(c, "main")
	return w.resolve(c)
}

func (w *world) turnLazy(c *checkout) error {
	if err := w.resolve(c); err != nil {
		return err
	}
	before := w.find(w.keyPlace(mainRegistry, w.key(c))).builds
	c.lazy = true
	w.say(c, "set lazy: true")
	w.write(c)
	if err := w.resolve(c); err != nil {
		return err
	}
	if now := w.find(w.keyPlace(mainRegistry, w.key(c))); !now.lazy || now.builds != before {
		return fmt.Errorf("the builds %s became %s, with lazy = %t", before, now.builds, now.lazy)
	}
	return nil
}

// tagByHand gives an image a tag that looks like one of imgkey's.
func (w *world) tagByHand(c *checkout) error {
	from := w.keyPlace(mainRegistry, w.key(c))
	found := w.find(from)
	if found == nil {
		return nil
	}
	n := len(w.log)
	tags := []string{fmt.Sprintf("deploy%d-last", n), fmt.Sprintf("%040d", n), fmt.Sprintf("%s-v%d", c.project, n)}
	to := place{from.repo, tags[w.random.IntN(len(tags))]}
	w.say(c, "tag %s by hand as %s", from.tag, to.tag)
	testbed.Check(w.t, remote.Tag(w.reference(to), testbed.Must(w.puller.Get(w.t.Context(), w.reference(from)))))
	w.theirs[to] = found.digest
	return nil
}

// publish runs a resolve that writes, perhaps after one that is cut short. It reports whether one was.
func (w *world) publish(c *checkout, registry string, flags ...string) (cut bool, err error) {
	key := w.noteKey(c)
	args := append([]string{"resolve", "--registry", w.proxy.Host + "/" + registry}, flags...)
	cut, err = w.maybeCut(c, args...)
	if err != nil {
		return cut, err
	}
	var before string
	if found := w.find(w.keyPlace(registry, key)); found != nil {
		before = found.builds
	}
	result := w.imgkey(c, args...)
	if strings.Contains(c.files["code"], broken) {
		result.Exits(1, "its test failed")
		return cut, nil
	}
	if result.Code != 0 {
		return cut, errors.New(result.Stderr)
	}
	at := w.keyPlace(registry, key)
	now := w.find(at)
	if now == nil {
		return cut, nil // It is in a tier, or has parts to come.
	}
	w.kept[at] = c.project
	if registry == mainRegistry && now.builds != before {
		w.before[key] = before
	}
	return cut, w.checkLast(c, registry, now)
}

func (w *world) resolve(c *checkout) error {
	_, err := w.publish(c, mainRegistry)
	return err
}

func (w *world) resolveLocally(c *checkout) error {
	w.noteKey(c)
	flags := [][]string{{"--no-push"}, {"--offline"}, {"--no-push", "--force"}}[w.random.IntN(3)]
	w.proxy.Requests()
	w.imgkey(c, append([]string{"resolve"}, flags...)...).OK()
	return w.checkNothingWritten("/")
}

func (w *world) resolveWithTier(c *checkout) error {
	w.proxy.Requests()
	if _, err := w.publish(c, otherRegistry, "--read-from", w.proxy.Host+"/"+mainRegistry); err != nil {
		return err
	}
	return w.checkNothingWritten("/v2/" + mainRegistry + "/")
}

func (w *world) platforms(c *checkout) []string {
	if !c.hasParts() {
		return []string{"linux/amd64"}
	}
	platforms := []string{"linux/amd64", "linux/arm64"}
	if w.oneIn(2) {
		slices.Reverse(platforms)
	}
	return platforms
}

func (w *world) resolveOnePlatform(c *checkout) error {
	_, err := w.publish(c, mainRegistry, "--only-platform", w.platforms(c)[0])
	return err
}

func (w *world) refreshFlag() string { return []string{"--force", "--max-age=1ms"}[w.random.IntN(2)] }

func (w *world) refresh(c *checkout) error {
	_, err := w.publish(c, mainRegistry, w.refreshFlag())
	delete(w.unsure, w.key(c))
	return err
}

func (w *world) refreshByParts(c *checkout) error {
	if err := w.resolve(c); err != nil {
		return err
	}
	key := w.key(c)
	before := w.find(w.keyPlace(mainRegistry, key)).builds
	flag := w.refreshFlag()
	for _, platform := range w.platforms(c) {
		cut, err := w.publish(c, mainRegistry, flag, "--only-platform", platform)
		if err != nil {
			return err
		}
		// A part that is refreshed twice starts another refresh.
		w.unsure[key] = w.unsure[key] || cut
	}
	w.before[key] = before
	return nil
}

func (w *world) refreshAndRollBack(c *checkout) error {
	refresh := w.refreshByParts
	if w.oneIn(3) {
		refresh = w.refresh
	}
	if err := refresh(c); err != nil {
		return err
	}
	return w.rollBack(c)
}

func (w *world) rollBack(c *checkout) error {
	key := w.key(c)
	bad := w.find(w.keyPlace(mainRegistry, key))
	if _, err := w.maybeCut(c, "rollback", image); err != nil {
		return err
	}
	result := w.imgkey(c, "rollback", image)
	now := w.find(w.keyPlace(mainRegistry, key))
	if now == nil || w.before[key] == "" || w.unsure[key] {
		return nil // There is often nothing to go back to.
	}
	if now.builds != w.before[key] {
		return fmt.Errorf("the rollback gave the builds %s, and not %s: %s", now.builds, w.before[key], result.Stderr)
	}
	for _, files := range bad.files {
		w.undone[files["stamp"]] = c.project
	}
	for _, files := range now.files {
		delete(w.undone, files["stamp"])
	}
	return w.checkChildren(now)
}

// missOnEmptyBuilder has only the registry's caches to go by.
func (w *world) missOnEmptyBuilder(c *checkout) error {
	w.say(c, "empty the builder")
	c.Docker("builder", "prune", "--all", "--force")
	return w.miss(c)
}

func (w *world) missAfterRollback(c *checkout) error {
	w.tidy(c)
	if err := w.refreshAndRollBack(c); err != nil {
		return err
	}
	return w.miss(c)
}

// miss builds a new key, which must have no step of a build that was rolled back.
func (w *world) miss(c *checkout) error {
	if err := w.commitCode(c); err != nil {
		return err
	}
	if err := w.resolve(c); err != nil {
		return err
	}
	for _, files := range w.find(w.keyPlace(mainRegistry, w.key(c))).files {
		if w.undone[files["stamp"]] == c.project {
			return errors.New("a step of a build that was rolled back has come back")
		}
	}
	return nil
}

// pullLazily must give the files of the published build, on the machine that has not built it.
func (w *world) pullLazily(c *checkout) error {
	w.tidy(c)
	if err := w.turnLazy(c); err != nil {
		return err
	}
	want := w.find(w.keyPlace(mainRegistry, w.key(c)))
	ref := w.proxy.Host + "/" + mainRegistry + "/" + image + "@" + want.digest
	other := w.twin(c)
	result := w.imgkey(other, "pull", "--lazy", ref)
	if result.Code == 2 && strings.Contains(result.Stderr, "a digest as its name") {
		return nil // Its engine has the whole image.
	}
	got := other.Docker("run", "--rm", "--network=none", "--pull=never", "-v=/bin/busybox:/bin/busybox",
		result.OK().Stdout, "/bin/busybox", "cat", "/stamp", "/code")
	if files := want.files[0]; got != files["stamp"]+files["code"] {
		return fmt.Errorf("the lazy image has %q, and the published one %q", got, files["stamp"]+files["code"])
	}
	return nil
}

func (w *world) promote(c *checkout) error {
	args := []string{"promote", image, "--force", "--to", w.proxy.Host + "/" + otherRegistry}
	if _, err := w.maybeCut(c, args...); err != nil {
		return err
	}
	result := w.imgkey(c, args...)
	original := w.find(w.keyPlace(mainRegistry, w.key(c)))
	if original == nil {
		result.Exits(3)
		return nil
	}
	if promoted := w.find(w.keyPlace(otherRegistry, w.key(c))); promoted == nil || promoted.digest != original.digest {
		return fmt.Errorf("it was not promoted under its digest: %s", result.Stderr)
	}
	return nil
}

// prune runs in a shell with a variable, after a commit that changes no key.
func (w *world) prune(c *checkout) error {
	w.tidy(c)
	if err := w.resolve(c); err != nil {
		return err
	}
	needed := w.keyPlace(mainRegistry, w.key(c))
	w.commit(c)
	c.variable = w.secret()
	w.say(c, "commit nothing, and export V=%s", c.variable)
	defer w.tidy(c)

	maps.DeleteFunc(w.kept, func(_ place, project string) bool { return project == c.project })
	args := []string{"prune", "--remote", "--keep-refs", "HEAD", "--yes"}
	if _, err := w.maybeCut(c, args...); err != nil {
		return err
	}
	w.imgkey(c, args...).OK()
	w.imgkey(c, "prune", "--keep-refs", "HEAD", "--yes").OK()
	if w.find(needed) == nil {
		return errors.New("prune deleted what a clean checkout needs")
	}
	return nil
}

// carry takes an image to the other machine as an archive.
func (w *world) carry(c *checkout) error {
	archive := w.t.TempDir() + "/image.tar"
	if exported := w.imgkey(c, "export", image, "--format", "oci", "-o", archive); exported.Code != 3 {
		exported.OK()
		w.imgkey(w.twin(c), "import", archive).OK()
	}
	return nil
}

// pull takes the checkout's image, or another commit's.
func (w *world) pull(c *checkout) error {
	names := []string{image}
	for at, project := range w.kept {
		if project == c.project && strings.HasPrefix(at.repo, mainRegistry) {
			names = append(names, cache.Ref{Repo: w.proxy.Host + "/" + at.repo, Tag: at.tag}.String())
		}
	}
	slices.Sort(names)
	if result := w.imgkey(c, "pull", names[w.random.IntN(len(names))]); result.Code != 3 {
		result.OK()
	}
	return nil
}
