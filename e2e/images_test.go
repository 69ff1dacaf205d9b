package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"pier/internal/ttytest"
)

func TestDevcontainerProject(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w, site := newWorld(t), startEchoSite(t)
	base := images.push(t, "musl:1", "musl", v1.Config{Env: []string{"PATH=/bin:/usr/bin", "FROM_IMAGE=yes"}})
	w.Env = append(w.Env, "HOST_SECRET=canary")
	w.choosingPolicy(t, "network: {allow: [tools.test], "+site.as("tools.test")+"}")
	w.put(t, ".devcontainer/devcontainer.json", "\ufeff"+`{ // as people save it
		"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"BASE": "`+base+`", "TOKEN": "${localEnv:HOST_SECRET:none}"}},
		"containerEnv": {"LEAK": "[${localEnv:HOST_SECRET}]"},
		"remoteEnv": {"PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin"},
		"postCreateCommand": "echo made >>created",
		"initializeCommand": "touch on-host",
		"mounts": ["source=/,target=/host,type=bind"], "privileged": true,
	}`)
	w.put(t, ".devcontainer/Dockerfile", `ARG BASE
FROM ${BASE} AS dev
ARG TOKEN
ENV PATH=/opt/tool/bin:$PATH TOOL_HOME=/opt/tool
RUN echo builder:x:7:7::/home/builder:/bin/sh >>/etc/passwd && mkdir -p $TOOL_HOME && chown builder $TOOL_HOME
USER builder
WORKDIR /opt/tool
RUN wget -q -O fetched http://tools.test/ && echo "$(id -un) $TOKEN $HOME" >built
COPY --chown=builder tool/ bin/
COPY tool/greet single
RUN <<END
stat -c '%U %a' bin/greet single >>built
END
CMD ["sleep", "infinity"]
`)
	w.put(t, "tool/greet", "#!/bin/sh\necho hello\n")
	w.put(t, "tool/.env", "SECRET=canary")
	w.put(t, "tool/node_modules/a/index.js", "the host's")
	w.put(t, "tool/sealed", "canary")
	w.put(t, ".pier/policy.yaml", "paths: {hide: [sealed]}")
	w.run(t, "sh", "-c", "git init --quiet && git add tool/sealed")
	w.put(t, "bin/check", "#!/bin/sh\ntest \"$(greet)\" = hello && echo PASS\n")

	const look = `check; cat /opt/tool/built /opt/tool/fetched; ls -A /opt/tool/bin; echo $FROM_IMAGE $LEAK $(id -u)
		test ! -e /host; grep CapEff /proc/self/status; /lib/ld-musl-*.so.1 2>&1 | head -1`
	w.inSandbox(t, 0, look).
		has("PASS\nbuilder none /home/builder\nbuilder 755\nroot 755\nreached tools.test \ngreet\nyes [] 1000\nCapEff:\t0000000000000000\nmusl libc").
		has("pulling "+base, "from .devcontainer/devcontainer.json", "not applied: mounts in", "privileged in", "initializeCommand in", "CMD in", "setting up: RUN echo builder").
		lacks("canary")
	w.onHost(t, "on-host").has("absent")

	// Neither a held change nor a second start runs anything again.
	w.inSandbox(t, 0, `echo 'RUN touch /planted' >>.devcontainer/Dockerfile`).lacks("setting up", "not applied")
	w.inSandbox(t, 0, `test ! -e /planted`).lacks("setting up")
	if got := w.onHost(t, "created").text; got != "made\n" || site.hits.Load() != 1 {
		t.Errorf("the create command left %q, and the build made %d requests", got, site.hits.Load())
	}
	w.run(t, "pier", "sandbox", "rm")
	w.inSandbox(t, 0, `cat created`).has("made\nmade\n").lacks("setting up")
	w.put(t, "tool/greet", "#!/bin/sh\necho changed\n")
	w.inSandbox(t, 0, `greet`).has("setting up", "changed")

	w.put(t, ".devcontainer/Dockerfile", "FROM "+base+"\nRUN --mount=type=secret,id=token true\n")
	w.inSandbox(t, 3, `true`).has(".devcontainer/Dockerfile:2", "RUN --mount=type=secret", "--image")
	w.inSandbox(t, 0, `echo named`, "--image", base).has("named")

	t.Log("a public image that is on the engine already needs no word from the user")
	other := newWorld(t)
	other.choosingPolicy(t)
	other.put(t, ".devcontainer.json", fmt.Sprintf(`{"image": %q}`, base))
	other.inSandbox(t, 0, "echo $FROM_IMAGE").has("yes").lacks("pulling")
}

func TestRepositoryGetsNoLoginAndTheSandboxNoPull(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w := newWorld(t)
	ref := images.push(t, "private:1", "musl", v1.Config{})
	images.private.Store(true)
	w.choosingPolicy(t)
	w.put(t, w.Home+"/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, images.host, base64.StdEncoding.EncodeToString([]byte("me:canary"))))

	// The sandbox can write this Dockerfile, so its FROM could spell out a secret to a server.
	before := images.requests.Load()
	w.put(t, ".devcontainer.json", `{"build": {"dockerfile": "Dockerfile"}}`)
	w.put(t, "Dockerfile", "FROM "+ref)
	w.inSandbox(t, 3, "true").has("pier --image " + ref)
	if images.requests.Load() != before {
		t.Error("the registry was contacted")
	}
	w.put(t, ".devcontainer.json", fmt.Sprintf(`{"image": %q}`, ref))
	w.inSandbox(t, 3, "true").has("did not use your registry login", "pier --image "+ref)
	if images.requests.Load() == before || images.logins.Load() > 0 {
		t.Errorf("%d requests, %d with a login", images.requests.Load()-before, images.logins.Load())
	}
	w.inSandbox(t, 0, "true", "--image", ref)
	w.inSandbox(t, 0, "true", "--image", "auto").has("from .devcontainer.json").lacks("pulling")

	t.Log("another project cannot read the image that is now on the engine")
	other := newWorld(t)
	other.choosingPolicy(t)
	other.put(t, ".devcontainer.json", fmt.Sprintf(`{"image": %q}`, ref))
	other.inSandbox(t, 3, "true").has("may be a private one", "pier --image "+ref)
}

func TestSetUp(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w, site := newWorld(t), startEchoSite(t)
	base := images.push(t, "musl:1", "musl", v1.Config{})
	reached, release := make(chan struct{}, 2), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		reached <- struct{}{}
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	defer slow.Close()
	w.Env = append(w.Env, "HOST_SECRET=canary")
	w.put(t, "source", "canary")
	_, hostPort, _ := strings.Cut(site.address, ":")
	setUp := func(steps ...string) {
		w.choosingPolicy(t,
			fmt.Sprintf("network: {allow: [good.test, slow.test], host_ports: [%s], hosts: {good.test: %q, bad.test: %[2]q, slow.test: %q}}", hostPort, site.address, slow.Listener.Addr()),
			"secrets: {TOKEN: {from: $HOST_SECRET, hosts: [good.test]}}",
			fmt.Sprintf("sandbox:\n  image: %s\n  setup:\n  - '%s'", base, strings.Join(steps, "'\n  - '")))
	}
	first := `{ id -u; echo "[$TOKEN]"; ls /sys/class/net; ls /workspace || echo no project; wget -q -O - http://good.test/; ` +
		`wget -q -Y off -O - http://127.0.0.1:` + hostPort + ` || echo no host port; } >/seen 2>/dev/null`

	setUp(first, "touch /half; echo fetching; wget -q http://bad.test/")
	w.inSandbox(t, 3, "true").has("set-up failed at touch /half", "| fetching", "Not approved", "bad.test")
	w.containers(t).lacks("setup")

	setUp(first, "test ! -e /half; touch /half; wget -q -O /dev/null http://slow.test/; echo whole >/half")
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		cmd := w.command("pier", "sandbox", "exec", "true")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		<-reached
		if signal == os.Interrupt {
			interrupt(t, cmd)
			w.containers(t).lacks("setup")
		} else if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
			t.Fatal("pier was not killed:", err)
		}
	}
	close(release)
	w.inSandbox(t, 0, "cat /seen /half; ! touch /seen").has("0\n[]\nlo\nno project\nreached good.test \nno host port\nwhole\n").lacks("setting up: { id")
	w.containers(t).lacks("setup")
	if hits := site.hits.Load(); hits != 1 {
		t.Errorf("the first step, which is cached, made %d requests", hits)
	}
	if record := w.audited(t)[0]; record.Tool != "setup" || len(record.Reached) != 1 {
		t.Errorf("the first record: %+v", record)
	}
}

func TestModelAsksForAPackage(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w, term := newWorld(t), ttytest.New(t)
	packages := serveFiles(t, map[string]string{"/hello": "#!/bin/sh\necho hello from a package\n"})
	// BusyBox has no package manager, so the first step writes a small one.
	w.choosingPolicy(t, fmt.Sprintf("network: {hosts: {dl-cdn.alpinelinux.org: %q}}", packages), "sandbox:",
		"  image: "+images.push(t, "musl:1", "musl", v1.Config{}),
		`  setup: ["echo 'wget -q -O /bin/$3 http://dl-cdn.alpinelinux.org/$3 && chmod +x /bin/$3' >/bin/apk; chmod +x /bin/apk"]`)
	stored := func() told {
		files, _ := filepath.Glob(w.PierHome + "/projects/*/policy.yaml")
		data, _ := os.ReadFile(strings.Join(files, ""))
		return told{t, string(data)}
	}

	run := w.puppet(t, term)
	run.bash("echo kept >~/note; sudo apt-get install -y hello").has("no root", "pier install NAME")
	run.start("pier install hello && touch ran")
	sayNo(term, "Install hello in", "not that one")
	run.result().has("Not approved: install hello", "not that one")
	run.start("pier install absent && touch ran")
	sayYes(term, "Install absent in", answerOnce)
	run.result().has("nothing was installed", "404")
	stored().lacks("install")
	w.onHost(t, "ran").has("absent")

	run.start("pier install hello && hello && cat ~/note")
	sayYes(term, "Install hello in", answerOnce)
	run.result().has("hello from a package\nkept", "now has hello")
	run.finish("done")
	stored().has("pier install hello").lacks("@apk")

	run = w.puppet(t, nil)
	run.bash("hello; wget -q -O - http://dl-cdn.alpinelinux.org/hello").has("hello from a package", "Not approved")
	run.bash("pier install other").has("nobody to ask", "sandbox.setup")
	run.finish("done").lacks("setting up")
	w.run(t, "pier", "sandbox", "exec", "pier", "install", "hello")
}

func TestService(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w, site := newWorld(t), startEchoSite(t)
	// It is slow to start, counts its starts, tries to get out, and saves a file only when it is stopped properly.
	const program = `cd /data; echo $GREETING $(id -u) >>starts; { ls /sys/class/net; wget -q -O - http://site.test/ || echo closed; } >network 2>/dev/null
		trap 'echo saved >saved; exit' USR1; sleep 0.3; httpd -f -p 8080 -h /data & server=$!
		nc -ll -p 8081 -e sh -c 'tac' & wait $server`
	store := images.push(t, "store:1", "musl", v1.Config{
		Entrypoint: []string{"sh", "-c"}, Cmd: []string{program}, StopSignal: "SIGUSR1",
		Volumes: map[string]struct{}{"/data": {}}, ExposedPorts: map[string]struct{}{"8080/tcp": {}, "8081/tcp": {}},
	})
	service := func(settings string) {
		w.choosingPolicy(t, "network: {allow: [site.test], "+site.as("site.test")+"}",
			fmt.Sprintf("sandbox: {image: %q, services: {store: {image: %q, %s}}}", store, store, settings))
	}
	const get = "wget -q -Y off -O - http://localhost:8080/"

	service("env: {GREETING: one}")
	w.inSandbox(t, 0, get+"starts; "+get+`network; printf 'a\nb\n' | nc localhost 8081`).has("starting the service store", "one 0\nlo\nclosed\nb\na\n")
	w.inSandbox(t, 0, get+"starts").lacks("starting the service", "one 0\none")
	w.run(t, "pier", "sandbox", "stop")
	w.containers(t).lacks("pier")

	run := w.puppet(t, nil)
	run.bash(get + "starts; " + get + "saved").has("one 0\none 0\nsaved")
	service("env: {GREETING: two}")
	run.bash(get + "starts").has("one 0\ntwo 0")
	for name := range strings.FieldsSeq(w.containers(t).text) {
		if strings.Contains(name, "service") {
			w.run(t, "docker", "rm", "--force", name)
		}
	}
	run.bash(get+"starts").has("two 0\ntwo 0", "The service store had ended")
	run.finish("done")

	w.run(t, "pier", "sandbox", "rm")
	w.inSandbox(t, 0, get+"starts").has("two 0").lacks("one 0", "two 0\ntwo")
	service(`command: ["echo no password given; exit 7"]`)
	w.inSandbox(t, 3, "true").has("the service store", "status 7", "no password given")
	w.containers(t).lacks("service")
	// This one fails only once pier is connected, which shows as a process whose parent is outside.
	service(`command: ["until grep -qs '^PPid:.0$' /proc/[2-9]*/status /proc/1?*/status; do sleep 0.05; done; sleep 0.3; echo gave up; exit 8"]`)
	w.inSandbox(t, 3, "true").has("status 8", "gave up")
	if site.hits.Load() > 0 {
		t.Error("the service reached a host")
	}
}

func TestServiceRunsAsItsImagesUser(t *testing.T) {
	t.Parallel()
	images := startRegistry(t)
	w := newWorld(t)
	image := images.push(t, "user:1", "musl", v1.Config{User: "7:8"})
	// The volume is writable only if it took the mode of the image's folder.
	service := fmt.Sprintf(`{image: %q, ports: [80], data: [/tmp], command: [sh, -c, "id >>/tmp/id && exec httpd -f -h /tmp"]}`, image)
	w.choosingPolicy(t, fmt.Sprintf("sandbox: {image: %q, services: {a: %s}}", image, service))
	w.inSandbox(t, 0, "true")
	w.run(t, "pier", "sandbox", "stop")
	w.inSandbox(t, 0, "wget -q -Y off -O - localhost/id").has("uid=7 gid=8\nuid=7 gid=8")
	w.choosingPolicy(t, fmt.Sprintf("sandbox: {image: %q, services: {a: %s, b: %[2]s}}", image, service))
	w.inSandbox(t, 3, "true").has("two services want the same port")
}
