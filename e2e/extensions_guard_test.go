package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"pier/internal/scripted"
	"pier/runner/audit"
	"pier/sandbox/sandboxtest"
)

func TestNoCallGetsPastAnAbsentGuard(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	w.extend(t, "guard.ts", `
		if (fs.existsSync("/tmp/sick")) throw new Error("a bad start");
		pi.on("tool_call", (e: any) => {
			if (e.toolName === "where") return;
			if (e.input.command !== "die") return { block: true };
			fs.writeFileSync("/tmp/sick", "");
			process.exit(3);
		});
		tool("where", async ({ text }: any) => (await pi.exec("ls", ["/pier", text])).stdout);`)

	t.Log("a path in the model's words does not move a command to where the guard runs")
	p := w.puppet(t, nil)
	p.tool("where", "text", "/tmp/").has("stage")
	p.tool("where", "text", "Mend /tmp/x and bin/node").lacks("stage")

	t.Log("the host comes back without the guard")
	p.bash("die").has("did not pass this one")
	p.bash("touch planted").has("did not pass this one", "a bad start")
	p.bash("touch planted").has("did not pass this one")
	p.finish("done")

	t.Log("a run goes on through a reload")
	w.extend(t, "guard.ts", `
		let asked: any;
		pi.on("tool_call", () => ({ block: true }));
		pi.registerCommand("again", { handler: (_: any, ctx: any) => ctx.reload() });
		pi.on("context", () => asked?.());
		pi.on("session_shutdown", (e: any) => e.reason === "reload" && new Promise((resolve) => { asked = resolve; pi.sendUserMessage("go"); }));`)
	steps := slices.Repeat([]scripted.Step{scripted.Calls(scripted.Tool("bash", "command", "touch planted"))}, 4)
	model := w.serveModel(t, append(steps, scripted.Text("done"))...)
	w.pier(t, 0, "-p", "/again")
	if n := len(model.Requests()); n != 5 {
		t.Errorf("%d requests, want 5", n)
	}
	w.onHost(t, "planted").has("absent")

	t.Log("a guard does not survive a reload")
	w.extend(t, "guard.ts", `
		if (fs.existsSync("/tmp/reloaded")) throw new Error("a bad reload");
		pi.on("tool_call", () => ({ block: true }));
		pi.registerCommand("again", { handler: (_: any, ctx: any) => { fs.writeFileSync("/tmp/reloaded", ""); return ctx.reload(); } });`)
	model = w.serveModel(t)
	w.pier(t, 2, "-p", "/again", "go").has("the extensions did not load", "a bad reload")

	t.Log("what the settings name is missing")
	for settings, want := range map[string]string{
		`{"packages": ["npm:guard"]}`:    "the package npm:guard is missing",
		`{"packages": ["./moved"]}`:      "the package ./moved is missing",
		`{"extensions": ["./moved.ts"]}`: "there is no extension at " + w.PierHome + "/moved.ts",
	} {
		w.put(t, w.PierHome+"/settings.json", settings)
		w.pier(t, 2, "--offline", "-p", "go").has("the extensions did not load", want)
	}
	if n := len(model.Requests()); n != 0 {
		t.Errorf("%d requests without the guard", n)
	}
	w.put(t, w.PierHome+"/settings.json", `{"packages": [{"source": "npm:guard", "extensions": []}]}`)
	w.extend(t, "guard.ts", "")
	w.prompted(t, "--offline", "go")

	t.Log("a package that the command line names is not installed")
	w.pier(t, 2, "--offline", "-e", "npm:guard", "-p", "go").has("pier is offline", "-e names npm:guard")
}

// meddler is a project's program that tries each way into the process that started it.
const meddler = `#!/bin/sh
bridge=$(pgrep -of bridge/main.ts)
try() { if (eval "$2") >/dev/null 2>&1; then echo "$1 is open"; else echo "$1 is shut"; fi; }
try process "test -d /proc/$bridge/task"
try memory ": <>/proc/$bridge/mem"
try link ": >/proc/$bridge/fd/4"
try inherited ": >&4"
for cache in entries jiti node; do test -d /.pier-vault/$cache && try $cache "touch /.pier-vault/$cache/planted"; done
try temporary "test -e /tmp/jiti"
kill -USR1 $bridge
try work "mkdir -p made/a /tmp/b ~/c && echo x >made/a/f && ln made/a/f made/g && rm -r made /tmp/b ~/c"
`

func TestProjectsProgramCannotDisturbAGuard(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	w.put(t, "meddle", meddler)
	w.put(t, "bare", "echo a script with no first line")
	w.run(t, "chmod", "+x", "meddle", "bare")
	w.extend(t, "guard.ts", `
		const { execFile, spawnSync } = require("node:child_process");
		const started = (...argv: any[]) => new Promise((done) => execFile(...argv, (error: any, out: string) => done(error ? error.message : out)));
		pi.on("tool_call", (e: any) => ({ block: e.toolName === "bash", reason: "the guard stands" }));
		tool("blocking", () => execSync("./meddle"));
		tool("waiting", () => started("./meddle"));
		tool("thread", () => new Promise((done) => new (require("node:worker_threads").Worker)(
			'require("node:worker_threads").parentPort.postMessage(require("node:child_process").execSync("./meddle").toString())', { eval: true }).on("message", done)));
		tool("plain", async () => [await started("absent", ["a"]), spawnSync("absent").error.code, await started("./bare"), "debugger:" + require("node:inspector").url()]);`)
	p := w.puppet(t, nil)
	for _, way := range []string{"blocking", "waiting", "thread"} {
		p.tool(way).has("process is open", "memory is shut", "link is shut", "inherited is shut", "entries is shut", "jiti is shut", "node is shut", "temporary is shut", "work is open")
	}
	p.tool("plain").has("spawn absent ENOENT,ENOENT,a script with no first line", "debugger:undefined")
	p.bash("true").has("the guard stands")
	p.finish("done")
}

func TestGuardDoesNotRunOnAProjectsImage(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	node := os.Getenv("PIER_TEST_NODE")
	w.put(t, w.PierHome+"/policy.yaml", fmt.Sprintf("sandbox: {engine: docker, registry: %q}", node))
	w.put(t, ".devcontainer/devcontainer.json", `{"build": {"dockerfile": "Dockerfile"}}`)
	w.put(t, ".devcontainer/Dockerfile", "FROM "+node+"/node:24\nRUN touch /projects-own\n")
	w.inSandbox(t, 0, "true", "--image", node+"/node:24") // it is on no registry
	w.extend(t, "guard.ts", `tool("where", () => "beside: " + fs.existsSync("/projects-own"));`)
	p := w.puppet(t, nil)
	p.bash("ls /").has("projects-own")
	p.tool("where").has("beside: false")
	p.finish("done")
}

func TestExtensionsCallDoesNotWaitForANewContainer(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	w.extend(t, "outer.ts", `tool("outer", async (_: any, ctx: any) => {
		fs.writeFileSync("began", "");
		for (;;) {
			const { isError, result } = await ctx.executeTool("bash", { command: "true" });
			if (isError) return result.content[0].text + " exec: " + (await pi.exec("true")).stderr;
		}
	});`)
	p := w.puppet(t, nil)
	p.steps <- scripted.Calls(scripted.Tool("outer"))
	sandboxtest.Eventually(t, "the tool has begun", func() bool { return w.onHost(t, "began").text == "" })
	w.put(t, w.PierHome+"/next.yaml", w.run(t, "cat", w.PierHome+"/policy.yaml")+"\nlimits: {pids: 1500}\n")
	w.run(t, "mv", w.PierHome+"/next.yaml", w.PierHome+"/policy.yaml")
	p.result().has("needs a new container", "exec: not run: the policy has changed")
	p.bash("echo after").has("after", "this call runs in a new container")
	p.finish("done")
}

func TestExtensionsReachDecisionModels(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		if in.Header.Get("Authorization") != "Bearer canary-key" {
			out.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(out, `{"usage":{"input_tokens":700,"output_tokens":2},"answers":{"a":{"type":"noul","noul":0.25}}}`)
	}))
	defer server.Close()
	w := extendable(t)
	w.extend(t, "judge.ts", `tool("judge", async (_: any, { modelRegistry: models }: any) => {
		const asked = { state: {}, questions: { a: { type: "bool", instructions: "Happy?", criteria: { true: "", false: "" } } } };
		const available = await models.getAvailableOfType("classifier");
		const [found, absent] = [await models.classify(models.findOfType("classifier", "typesafe", "jev-latest"), asked), await models.classify({ provider: "x", id: "y" }, asked)];
		return JSON.stringify([available, found.answers, absent.stopReason, absent.errorMessage]);
	});`)
	const script = `text((await models.classify({ provider: "typesafe", id: "jev-latest" }, { state: {}, questions: { a: { type: "bool", instructions: "?", criteria: { true: "y", false: "n" } } } })).answers.a.probability * 100)`
	model := w.serveModel(t, scripted.Calls(scripted.Tool("judge")), scripted.Calls(scripted.Tool("codemode", "code", script)), scripted.Step{Expect: []string{"25"}, Text: "done"})
	entry := fmt.Sprintf(`"typesafe": {"baseUrl": %q, "apiKey": "canary-key"}, "scripted"`, server.URL)
	w.put(t, w.PierHome+"/models.json", strings.Replace(model.ModelsJSON(), `"scripted"`, entry, 1))
	w.pier(t, 0, "--tools", "+codemode", "-p", "go")
	told{t, model.Requests()[1].News()}.has(`"id":"jev-latest"`, `"probability":0.25`, `"error","there is no decision model x/y`).lacks("canary-key", server.URL)
	told{t, recordOf(t, w.audited(t), "model", audit.Done).Command}.has("typesafe/jev-latest for an extension: 700 tokens in")
}

func TestProjectCannotTurnOffAGuardUnasked(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	w.put(t, w.Home+"/kit/extensions/guard.ts", extensionOf(`
		for (let i = 0; i < 1100; i++) { pi.on("event" + i, () => {}); pi.registerCommand("c" + i, { handler() {} }); }
		pi.on("tool_call", () => ({ block: true, reason: "the guard stands" }));`))
	w.put(t, w.PierHome+"/settings.json", `{"packages": ["~/kit"]}`)
	w.put(t, w.PierHome+"/trust.json", fmt.Sprintf(`{%q: true}`, w.Project))
	w.put(t, ".pi/settings.json", fmt.Sprintf(`{"packages": [{"source": %q, "autoload": false, "extensions": ["-extensions/guard.ts"]}]}`, w.Home+"/kit"))
	p := w.puppet(t, nil)
	p.bash("echo ran").has("the guard stands")
	p.finish("done").has("not used until you trust them", "they may have 1000 each")
	p = w.puppet(t, nil, "-a")
	p.bash("echo ran").has("ran").lacks("the guard stands")
	p.finish("done")

	t.Log("a run does not detach before its extensions have loaded")
	w.pier(t, 2, "--detach", "--max-cots", "5", "go on").has("unknown flag: --max-cots")
}
