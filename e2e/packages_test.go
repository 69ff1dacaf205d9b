package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pier/internal/scripted"
	"pier/sandbox/sandboxtest"
)

// A kitRegistry serves the package "kit" to whoever has the token.
type kitRegistry struct {
	address string

	mu       sync.Mutex
	latest   string
	versions map[string]map[string]string // the files of each
}

const npmToken = "canary-npm-token"

func startKitRegistry(t *testing.T) *kitRegistry {
	n := &kitRegistry{versions: map[string]map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		defer n.mu.Unlock()
		switch version, isArchive := strings.CutSuffix(filepath.Base(r.URL.Path), ".tgz"); {
		case r.Header.Get("Authorization") != "Bearer "+npmToken:
			http.Error(w, "who are you?", http.StatusForbidden)
		case isArchive:
			packed := gzip.NewWriter(w)
			defer packed.Close()
			archive := tar.NewWriter(packed)
			defer archive.Close()
			for name, text := range n.versions[version] {
				_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))})
				fmt.Fprint(archive, text)
			}
		case r.URL.Path == "/kit":
			versions := map[string]any{}
			for version := range n.versions {
				versions[version] = map[string]any{"name": "kit", "version": version, "hasInstallScript": true, "dist": map[string]string{"tarball": "http://" + r.Host + "/kit/-/" + version + ".tgz"}}
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"name": "kit", "dist-tags": map[string]string{"latest": n.latest}, "versions": versions})
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	n.address = server.Listener.Addr().String()
	return n
}

func (n *kitRegistry) publish(version, installScript string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latest, n.versions[version] = version, map[string]string{
		"package.json": `{"name":"kit","version":"` + version + `","scripts":{"postinstall":"sh install.sh"},
			"pi":{"skills":["skills"],"prompts":["prompts/*.md","!prompts/draft.md","../../../../../../auth.json"]}}`,
		"install.sh":               installScript,
		"skills/sweep/SKILL.md":    "---\nname: sweep\ndescription: Sweeps, in version " + version + "\n---\nRun sweep.sh.",
		"skills/sweep/sweep.sh":    "echo swept",
		"prompts/greet.md":         "Hello from " + version,
		"prompts/draft.md":         "Not ready",
		"prompts/farewell.md":      "Goodbye",
		"extensions/undeclared.ts": "",
	}
}

// prompted runs one prompt, and returns what the model got and what pier said.
func (w *world) prompted(t *testing.T, args ...string) (system, prompt, stderr told) {
	t.Helper()
	model := w.serveModel(t, scripted.Text("ok"))
	stderr = w.pier(t, 0, append([]string{"-p"}, args...)...)
	return told{t, model.Last().System}, told{t, model.Last().News()}, stderr
}

func TestInstallDoesNotWaitForANamedPipe(t *testing.T) {
	t.Parallel()
	w, registry := newWorld(t), startKitRegistry(t)
	w.Env = append(w.Env, "npm_config_registry=http://npm.example.com/")
	w.run(t, "mkfifo", w.Home+"/.npmrc")
	w.nodePolicy(t, fmt.Sprintf("network: {hosts: {npm.example.com: %q}}", registry.address))
	w.pier(t, 1, "install", "npm:kit").has("403")
}

func TestPackagesFromNPM(t *testing.T) {
	t.Parallel()
	w, site, registry := newWorld(t), startEchoSite(t), startKitRegistry(t)
	w.Env = append(w.Env, "NPM_TOKEN="+npmToken, "HOST_TOKEN=canary-variable")
	w.put(t, w.Home+"/.npmrc", "registry=http://npm.example.com/\n//npm.example.com/:_authToken=${NPM_TOKEN}\n")
	w.put(t, w.Home+"/secret.md", "canary-file")
	w.put(t, ".env", "KEY=canary-hidden")
	w.put(t, "source.txt", "canary-project")
	w.cachePi(t)
	w.nodePolicy(t, "secrets: {TOKEN: {from: $HOST_TOKEN, hosts: [npm.example.com]}}",
		fmt.Sprintf("network: {hosts: {npm.example.com: %q, unlisted.example.com: %q}}", registry.address, site.address))
	registry.publish("1.0.0", strings.NewReplacer("HOST", w.Home, "PROJECT", w.Project, "OUTSIDE", w.Outside).Replace(`
		{
			node --version; env; cat /proc/[0-9]*/environ HOST/secret.md HOST/.npmrc ~/.npmrc PROJECT/.env /workspace/.env /workspace/source.txt
			curl -s http://unlisted.example.com
			curl -s http://npm.example.com/kit
			touch OUTSIDE/planted
		} >loot 2>&1
		ln -s HOST/secret.md prompts/absolute.md
		ln -s ../../../../../../../../home/secret.md prompts/relative.md
		ln -s greet.md prompts/alias.md
		mkdir .git; echo x >.git/config`))

	t.Log("a package in the settings installs on the first start, and its script gets nothing")
	w.put(t, w.PierHome+"/settings.json", "{\n  // mine\n  \"packages\": [\"npm:kit\", \"npm:absent\"]\n}\n")
	_, _, stderr := w.prompted(t, "--offline", "-ne", "hi")
	stderr.has("npm:kit is not installed, and pier is offline")
	run := w.puppet(t, nil, "-ne")
	system := told{t, run.model.Last().System}.has("Sweeps, in version 1.0.0", `location="/packages/user/kit-`)
	_, location, _ := strings.Cut(system.text, `location="`)
	folder, _, _ := strings.Cut(location, "/skills/sweep/SKILL.md")
	run.bash("cd "+folder+"; sh skills/sweep/sweep.sh; ls -A . prompts; touch x").has("swept", "alias.md", "Read-only").lacks("absolute.md", "relative.md", ".git")
	run.bash("tr '\\0' '\\n' <"+folder+"/loot | grep -v '^npm_package\\|^npm_config_[a-z]' | rev").has(".42v", "devorppa toN", "?uoy era ohw").lacks("yranac", "redlohecalp")
	run.finish("done").has("installing npm:kit", "npm:absent was not installed", "404", "refused unlisted.example.com:80", "which is outside the package")
	if _, err := os.Stat(w.Outside + "/planted"); err == nil || site.hits.Load() > 0 {
		t.Error("the install script reached the host, or an unlisted host")
	}
	w.pier(t, 0, "audit").has("install", "npm:kit", "unlisted.example.com:80").lacks("canary")

	t.Log("filters")
	w.pier(t, 0, "remove", "npm:absent")
	w.pier(t, 0, "config", "--disable", "kit/prompts/farewell.md", "--disable", "kit/skills/sweep/SKILL.md")
	w.pier(t, 0, "config", "-l", "--enable", "kit/prompts/farewell.md", "--disable", "kit/prompts/greet.md")
	w.pier(t, 0, "config").has("on  prompts    kit/prompts/greet.md", "off prompts    kit/prompts/farewell.md").lacks("draft", "undeclared")
	w.pier(t, 0, "config", "-l").has("off prompts    kit/prompts/greet.md", "on  prompts    kit/prompts/farewell.md", "off skills")

	t.Log("an update moves what is not pinned, and a failure changes nothing")
	registry.publish("1.1.0", "echo broken; exit 1")
	w.pier(t, 1, "update", "--extensions").has("npm:kit was not installed", "broken")
	w.pier(t, 0, "list").has("npm:kit (1.0.0), filtered")
	registry.publish("1.2.0", "")
	w.pier(t, 0, "update", "npm:kit").has("npm:kit 1.0.0 -> 1.2.0")
	system, prompt, stderr := w.prompted(t, "/greet")
	system.lacks("Sweeps")
	prompt.has("Hello from 1.2.0")
	stderr.lacks("installing")

	home := *w
	home.Project = w.Home // where there is no project
	home.pier(t, 0, "install", "npm:kit@1.0.0")
	w.pier(t, 0, "update").has("npm:kit@1.0.0 stays at 1.0.0").lacks("installing")
	told{t, w.run(t, "cat", w.PierHome+"/settings.json")}.has("// mine", `"source": "npm:kit@1.0.0"`, "-prompts/farewell.md").lacks("absent")
	w.pier(t, 0, "uninstall", "npm:kit")
	w.pier(t, 1, "remove", "npm:kit").has("is not in")
	t.Log("a package for one run, with an extension")
	registry.publish("2.0.0", `echo 'export default (pi) => pi.on("input", () => ({action: "transform", text: "from an extension"}))' >index.js
		echo '{"name": "kit", "version": "2.0.0"}' >package.json; rm -r skills prompts extensions`)
	_, prompt, _ = w.prompted(t, "-e", "npm:kit", "hi")
	prompt.has("from an extension")
	if left, _ := filepath.Glob(w.PierHome + "/packages/v1/user/*"); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestPackagesFromGitAndFolders(t *testing.T) {
	t.Parallel()
	n := newInternet(t)
	w := n.world
	n.rules = strings.Replace(n.rules, sandboxtest.Image(t), os.Getenv("PIER_TEST_NODE")+"/node:24", 1)
	n.setPolicy("")
	repository := w.Outside + "/acme/tools"
	commit := func(text string) {
		w.put(t, repository+"/skills/tidy/SKILL.md", "---\ndescription: "+text+"\n---\n")
		w.run(t, "sh", "-ec", `cd "$0"; git init -qb main; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm x; git tag "$1"`, repository, text)
	}
	commit("first")
	commit("second")
	w.put(t, w.Home+"/.gitconfig", "[credential]\n\thelper = \"!echo username=me; echo password="+networkToken+" #\"\n")

	t.Log("a repository's settings get no host and no login, and name nothing outside the project")
	w.put(t, w.Home+"/own/prompts/own.md", "From a folder of the user's")
	w.put(t, "shared/prompts/team.md", "From a folder of the project's")
	w.put(t, ".pi/settings.json", `{"packages": ["git:later.example.com/git/acme/tools", "git:git.example.com/git/acme/tools", "~/own", "../shared"]}`)
	_, prompt, stderr := w.prompted(t, "/team")
	prompt.has("/team")
	stderr.has("until you trust it").lacks("installing")
	system, prompt, stderr := w.prompted(t, "-a", "-ne", "/team")
	system.lacks("tidy")
	prompt.has("From a folder of the project's")
	stderr.has("Not approved: connect to later.example.com:443", "git:git.example.com/git/acme/tools was not installed", `"~/own" is outside the project`)
	w.pier(t, 2, "install", "-l", w.Home+"/own").has("outside it")

	t.Log("what the user types gets both")
	w.put(t, ".pi/settings.json", "")
	w.pier(t, 0, "install", "-l", "https://later.example.com/git/acme/tools@first").has("until you trust the project")
	w.pier(t, 0, "install", "../home/own")
	system, prompt, _ = w.prompted(t, "-a", "/own")
	system.has(">first<", `location="/packages/project/tools-`)
	prompt.has("From a folder of the user's")
	w.pier(t, 0, "install", "git:ssh://git@ssh.example.com/"+strings.TrimPrefix(repository, "/"))
	system, _, _ = w.prompted(t, "hi")
	system.has(">second<")
	told{t, w.run(t, "git", "-C", repository, "status", "--short") + w.run(t, "ls", "-A", ".pi")}.lacks("git", "npm")
}
