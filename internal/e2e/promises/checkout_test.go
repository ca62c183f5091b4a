//go:build testbed

package promises_test

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/imgkey/imgkey/internal/testbed"
)

func TestAnEditLooksLikeOneToMake(t *testing.T) {
	upstream := testbed.NewMachine(t)
	upstream.Commit(files{"lib": "one"})
	const step = "RUN --mount=type=cache,id=CACHE,target=/o for f in version lib; do [ /o/$f -nt /$f ] || cp /$f /o/; cp /o/$f /$f.o; done\n"
	p := newProject(t, files{
		"imgkey.yaml":           "sources: {lib: {git: " + upstream.Dir + ", ref: main}}\nimages: {ci: {network: host, contexts: {lib: 'source:lib'}}}",
		".ci/docker/Dockerfile": "FROM BASE\nCOPY version /\nCOPY --from=lib lib /\n" + strings.Replace(step, "CACHE", rand.Text(), 1),
	})
	p.Imgkey("lock").OK()
	p.resolve().Is("built")
	edit := rand.Text()
	upstream.Commit(files{"lib": edit})
	p.Write(files{".ci/docker/version": edit})
	p.Imgkey("lock", "--update").OK()
	ref := p.resolve().Is("built").Ref
	equal(t, "what was compiled", p.file(ref, "version.o lib.o"), edit+edit)
}

func TestArgsOfOneLineReadWhatDockerReads(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM BASE\nARG DIR=a FILE=$DIR/f\nCOPY $FILE /f\n", ".ci/docker/a/f": "inner", ".ci/docker/f": "outer"})
	want := p.Docker("run", "--rm", "--network", "none", p.Docker("build", "-q", ".ci/docker"), "cat", "/f")
	equal(t, "the file", p.file(p.resolve().Is("built").Ref, "f"), want)
}

func TestAModeThatWasSetOnPurposeReachesTheImage(t *testing.T) {
	for builder, from := range map[string]string{"the assembler": "scratch", "BuildKit": "BASE"} {
		t.Run(builder, func(t *testing.T) {
			p := newProject(t, files{
				".ci/docker/Dockerfile": "FROM " + from + "\nCOPY d /d\n", ".ci/docker/d/spool/keep": "", ".ci/docker/d/secret": "",
				".ci/docker/d/plain": "", ".ci/docker/d/tool": "#!",
			})
			p.Sh("cd .ci/docker && chmod 1777 d/spool && chmod 600 d/secret && chmod 664 d/plain && chmod u+s d/tool && mkfifo d/pipe")
			listing := p.Sh("crane export " + p.resolve().Is("built").Ref + ` - | tar -tv --wildcards 'd/?*' | awk '{print $1, $NF}' | sed 's,/$,,' | sort -k2`)
			equal(t, builder, listing, "prw-r--r-- d/pipe\n-rw-r--r-- d/plain\n-rw------- d/secret\ndrwxrwxrwt d/spool\n-rw-r--r-- d/spool/keep\n-rwsr-xr-x d/tool")
		})
	}
}

func TestAModeThatAUmaskMayHaveSetIsRefused(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nCOPY d /d\n", ".ci/docker/d/plain": ""})
	p.Commit(nil)
	strict := func(script string) testbed.Result { return p.Run("sh", "-ec", "umask 077; "+script) }
	key := p.Output("imgkey", "key")
	equal(t, "the key of a private clone", strict("git clone -q . ../clone; imgkey key -C ../clone").OK().Stdout, key)
	strict("imgkey resolve -C ../clone").OK()
	strict("cd ../clone; echo token >.ci/docker/d/netrc; imgkey resolve").Exits(2, "d/netrc", "COPY --chmod")
	strict("echo token >.ci/docker/d/netrc; imgkey resolve").Exits(2, "d/netrc", "COPY --chmod")
	strict("sed -i 's/COPY/COPY --chmod=600/' .ci/docker/Dockerfile; imgkey resolve").OK()
}

func TestAConfigMayEndInYml(t *testing.T) {
	p := newProject(t, files{".ci/docker/Dockerfile": "FROM scratch\nARG V\nENV V=$V\n", "imgkey.yaml": "images: {ci: {args: {V: mine}}}"})
	key := p.Output("imgkey", "key")
	p.Sh("mv imgkey.yaml imgkey.yml")
	p.Commit(nil)
	equal(t, "the key", p.Output("imgkey", "key", "-C", ".ci"), key)
	equal(t, "the key of the commit", p.Output("imgkey", "key", "--at", "HEAD"), key)
	p.Imgkey("init").Exits(2, "imgkey.yml exists")
	p.Write(files{"imgkey.yml": "images:\n  ci: {layers: thin}"})
	p.Imgkey("key").Exits(2, "imgkey.yml:2")
	p.Write(files{"imgkey.yaml": ""})
	p.Imgkey("key").Exits(2, "both imgkey.yaml and imgkey.yml")
}

func TestARefreshNeedsItsBaseAgain(t *testing.T) {
	p := newProject(t, nil)
	proxy := testbed.StartProxy(t, p.registry)
	base := proxy.Host + "/flaky:1"
	p.pushVersion(p.registry.Host+"/flaky:1", "ENV A=1")
	p.Docker("pull", "-q", base)
	p.Write(files{".ci/docker/Dockerfile": "FROM " + base + "\nENV B=1\n"})
	before := p.resolve().Is("built").Digest
	proxy.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusNotFound) })
	p.resolve("--force").Exits(1, "cannot be pulled again")
	equal(t, "the image", p.resolve().Is("hit").Digest, before)
}

func TestWhatATriggerReadsIsInTheKeyOrRefused(t *testing.T) {
	p := newProject(t, files{".ci/docker/conf/a": "a"})
	base := p.registry.Host + "/triggers:1"
	p.pushVersion(base, "ENV DIR=conf\nONBUILD ARG FLAVOUR=plain\nONBUILD COPY $DIR /conf\nONBUILD RUN --network=none echo -n $FLAVOUR >/flavour")
	p.Write(files{".ci/docker/Dockerfile": "FROM " + base + "\n"})
	p.resolve().Exits(1, "ONBUILD COPY $DIR /conf", "conf/a")

	p.Write(files{"imgkey.yaml": "images: {ci: {include: [.ci/docker/conf]}}"})
	p.resolve("--build-arg", "FLAVOUR=hot").Exits(1, "ARG FLAVOUR")
	equal(t, "with no value", p.file(p.resolve().Is("built").Ref, "flavour"), "plain")
	p.resolve("--build-arg", "FLAVOUR=hot").Exits(2, "ARG FLAVOUR")

	p.Write(files{".ci/docker/Dockerfile": "FROM " + base + "\nARG FLAVOUR\n"})
	equal(t, "with the arg declared", p.file(p.resolve("--build-arg", "FLAVOUR=hot").Is("built").Ref, "flavour"), "hot")
}

func TestTriggersOfABaseThatOnlyTheBuilderCanReadAreNotMissed(t *testing.T) {
	p := newProject(t, files{".ci/docker/extra/a": "a"})
	p.pushVersion(p.registry.Host+"/private:1", "ONBUILD COPY . /all")
	proxy := testbed.StartProxy(t, p.registry)
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.UserAgent(), "imgkey") {
			http.Error(w, "denied", http.StatusForbidden)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	p.Commit(files{".ci/docker/Dockerfile": "FROM " + proxy.Host + "/private:1\nCOPY version /\n"})
	p.resolve().Exits(1, "ONBUILD COPY . /all", "not staged")
	p.WithBuildctl().Imgkey("resolve").Exits(1, "the build ran ONBUILD instructions")
}

func TestAPointerOfGitLFSNeverReachesAnImage(t *testing.T) {
	upstream := testbed.NewMachine(t)
	upstream.Commit(files{"weights": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 8\n"})
	upstream.Commit(files{".gitattributes": "weights filter=lfs\n"})
	p := newProject(t, files{
		"imgkey.yaml":           "sources: {model: {git: " + upstream.Dir + ", ref: main}}\nimages: {ci: {contexts: {model: 'source:model'}}}",
		".ci/docker/Dockerfile": "FROM BASE\nCOPY --from=model weights /\n",
	})
	p.Imgkey("lock").OK()
	p.resolve().Exits(1, "weights is kept in Git LFS")
}

// pushVersion publishes a base that is not in the engine, as another machine would.
func (p project) pushVersion(ref, steps string) {
	p.t.Helper()
	other := p.In(p.t.TempDir())
	other.Write(files{"Dockerfile": "FROM " + p.base + "\n" + steps})
	name := ref + "-new"
	other.Docker("build", "-q", "--network", "host", "-t", name, ".")
	other.Docker("push", "-q", name)
	other.Docker("rmi", name)
	other.Output("crane", "copy", name, ref)
}

func TestEachBaseIsRefreshedOnItsOwn(t *testing.T) {
	p := newProject(t, nil)
	remote, local := p.registry.Host+"/remote:1", "localhost/only-here:"+strings.ToLower(rand.Text())
	p.pushVersion(remote, "RUN echo old >/age")
	p.Docker("pull", "-q", remote)
	p.Docker("tag", remote, local)
	p.Write(files{".ci/docker/Dockerfile": "FROM " + local + " AS tool\nFROM " + remote + "\nCOPY --from=tool /age /tool\n"})
	p.resolve().Is("built")
	p.pushVersion(remote, "RUN echo new >/age")
	ref := p.resolve("--force").Is("built").Ref
	equal(t, "the two bases", p.file(ref, "age")+p.file(ref, "tool"), "newold")
}

func TestTriggersAreCheckedOnTheBaseThatIsBuiltOn(t *testing.T) {
	p := newProject(t, files{".ci/docker/extra/a": "a"})
	base := p.registry.Host + "/moving:1"
	p.pushVersion(base, "ONBUILD COPY . /all")
	p.Docker("pull", "-q", base)
	p.pushVersion(base, "ENV HARMLESS=1")
	p.Write(files{".ci/docker/Dockerfile": "FROM " + base + "\nCOPY version /\n"})
	p.resolve().Exits(1, "ONBUILD COPY . /all", "not staged")
	p.resolve("--force").Is("built")

	p.pushVersion(base, "ONBUILD COPY --from=tools /bin/sh /tool")
	p.write(files{".ci/docker/Dockerfile": "FROM BASE AS tools\nFROM " + base + "\n"})
	p.resolve("--force").Exits(1, "a stage or context that is not in the key")
	p.resolve("--build-arg", "SOURCE_DATE_EPOCH=tools").Exits(2, "SOURCE_DATE_EPOCH=tools")
}

func TestWhatNothingUsesIsSaid(t *testing.T) {
	p := newProject(t, files{
		"imgkey.yaml":           "images: {ci: {contexts: {wheel: .ci, other: .ci}}}",
		".ci/docker/Dockerfile": "FROM scratch AS unread\nCOPY --from=other / /\nFROM scratch\nARG VERSION\nCOPY --from=wheels / /\n",
	})
	said := p.Imgkey("key", "--build-arg", "VERSON=1").Exits(0, "--build-arg VERSON: did you mean VERSION?", "context wheel: did you mean wheels?").Stderr
	lacks(t, said, "other")
}
