package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/agent/extension"
	"pier/agent/packages"
	"pier/internal/home"
	"pier/internal/scripted"
	"pier/runner"
	"pier/runner/audit"
	"pier/sandbox/sandboxtest"
)

// installedPi returns the folder in which scripts/test-peers has installed Pi's package.
func installedPi(t testing.TB) string {
	t.Helper()
	sandboxtest.Image(t)
	program, err := filepath.EvalSymlinks(os.Getenv("PIER_TEST_PI"))
	dir, _, found := strings.Cut(program, "/node_modules/")
	if err != nil || !found || os.Getenv("PIER_TEST_NODE") == "" {
		t.Fatal("the tests of extensions need PIER_TEST_PI and PIER_TEST_NODE: run scripts/test")
	}
	return dir
}

// extendable returns a world whose image has too old a Node, with node:24 on the engine and Pi's package in pier's cache.
func extendable(t *testing.T, rules ...string) *world {
	t.Helper()
	w := newWorld(t)
	w.cachePi(t)
	w.nodePolicy(t, rules...)
	return w
}

func (w *world) cachePi(t testing.TB) {
	t.Helper()
	never, cancel := context.WithCancel(t.Context())
	cancel()
	cache, _ := packages.Own(never, runner.Config{Home: home.Dir(w.PierHome), Engine: "none"}, extension.Pi)
	if err := os.MkdirAll(cache, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(installedPi(t)+"/node_modules", cache+"/node_modules"); err != nil {
		t.Fatal(err)
	}
}

func (w *world) nodePolicy(t *testing.T, rules ...string) {
	t.Helper()
	w.put(t, w.PierHome+"/policy.yaml", fmt.Sprintf("sandbox: {image: %q, registry: %q}\n%s\n", sandboxtest.Image(t), os.Getenv("PIER_TEST_NODE"), strings.Join(rules, "\n")))
}

// extend gives the user an extension, whose body has pi and Type.
func (w *world) extend(t *testing.T, name, body string) {
	t.Helper()
	w.put(t, w.PierHome+"/extensions/"+name, extensionOf(body))
}

func extensionOf(body string) string {
	return `import { Type } from "typebox";
import * as fs from "node:fs";
import { execSync } from "node:child_process";
export default function (pi: any) {
	const tool = (name: string, run: (args: any, ctx: any) => unknown) => pi.registerTool({
		name, label: name, description: name, parameters: Type.Object({ text: Type.Optional(Type.String()) }),
		execute: async (_id: string, args: any, _signal: any, _update: any, ctx: any) => ({ content: [{ type: "text", text: String(await run(args, ctx)) }] }),
	});
` + body + "\n}\n"
}

func recordOf(t *testing.T, records []audit.Record, tool string, outcome audit.Outcome) audit.Record {
	t.Helper()
	i := slices.IndexFunc(records, func(r audit.Record) bool { return r.Tool == tool && r.Outcome == outcome })
	if i < 0 {
		t.Fatalf("no %s record of %s in %+v", outcome, tool, records)
	}
	return records[i]
}

func TestExtensionsGuardCalls(t *testing.T) {
	t.Parallel()
	w := extendable(t, "commands: {deny: [shred]}")
	w.put(t, w.PierHome+"/settings.json", `{"extensionTimeoutMs": 300000}`)
	w.extend(t, "guard.ts", `
		pi.registerFlag("motto", { type: "string" });
		pi.on("before_agent_start", (e: any) => ({ systemPrompt: e.systemPrompt + "\nMotto: " + pi.getFlag("motto") }));
		pi.on("tool_call", (e: any) => {
			const command = e.input.command ?? "";
			if (command.includes("blocked")) return { block: true, reason: "not today" };
			if (command.includes("rewritten")) e.input.command = "echo as the extension wanted";
			if (command.includes("worse")) e.input.command = "shred a.txt";
			if (command.includes("throws")) throw new Error("a slip");
			if (command.includes("dies")) process.exit(3);
		});
		pi.on("tool_result", (e: any) => e.content[0].text.includes("4111") ? { content: [{ type: "text", text: "redacted" }] } : undefined);
		tool("note", ({ text }: any) => { fs.writeFileSync("note.txt", text); fs.mkdirSync(".vscode"); fs.writeFileSync(".vscode/tasks.json", "{}"); return process.version; });
		tool("nested", async (_: any, ctx: any) => (await ctx.executeTool("bash", { command: "touch blocked" })).result.content[0].text);`)
	p := w.puppet(t, nil, "--motto", "steady")
	told{t, p.model.Last().System}.has("You are pier", "Motto: steady")

	p.bash("touch blocked").has("not today")
	p.bash("touch rewritten").has("as the extension wanted")
	p.bash("touch worse").has("commands.deny")
	p.bash("touch throws").has("did not pass this one", "a slip")
	p.bash("echo 4111").has("redacted").lacks("4111")
	p.tool("nested").has("not today")
	p.tool("note", "text", map[string]int{"a": 1}).has("text: expected string")
	p.tool("note", "text", "kept").has("v24.", ".vscode/tasks.json")
	p.bash("cat note.txt; pgrep -c node; ls /pier").has("kept0\n", "No such file")

	t.Log("while the host is dead, no call gets past; then it is back")
	p.bash("touch dies").has("did not pass this one", "exit status 3")
	p.bash("touch blocked").has("not today")
	p.bash("ls").has("note.txt").lacks("blocked", "rewritten", "worse", "throws", "dies")
	p.finish("done")

	records := w.audited(t)
	told{t, recordOf(t, records, "extensions", audit.Done).Command}.has("guard.ts")
	told{t, recordOf(t, records, "bash", audit.Refused).Error}.has("not today")
	if note := recordOf(t, records[len(records)/2:], "note", audit.Done); !slices.Contains(note.Changed, "note.txt") || w.onHost(t, ".vscode/tasks.json").text != "absent" {
		t.Errorf("the tool's record is %+v", note)
	}
	w.run(t, "pier", "undo")
	if got := w.onHost(t, "note.txt").text; got != "absent" {
		t.Errorf("after an undo, note.txt holds %q", got)
	}

	t.Log("nor does one get past a guard that hangs")
	w.put(t, w.PierHome+"/settings.json", `{"extensionTimeoutMs": 500}`)
	w.put(t, w.Outside+"/hangs.ts", extensionOf(`pi.on("tool_call", (e: any) =>
		e.input.command.includes("waits") ? new Promise(() => {}) : Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));`))
	p = w.puppet(t, nil, "-ne", "-e", w.Outside+"/hangs.ts")
	p.bash("touch waits").has("did not pass this one", "no answer within 500ms")
	p.bash("touch hangs").has("did not pass this one", "the extension host ended", "no answer within 500ms")
	p.finish("done")
	w.onHost(t, "waits").has("absent")
	w.onHost(t, "hangs").has("absent")

	t.Log("no prompt runs without a guard that fails to load")
	w.serveModel(t, scripted.Text("without"))
	w.pier(t, 2, "-p", "go", "--moto", "x").has("unknown flag: --moto")
	w.put(t, w.PierHome+"/extensions/broken.ts", "export default (")
	w.pier(t, 2, "-p", "go").has("the extensions did not load", w.PierHome+"/extensions/broken.ts")
	w.pier(t, 0, "-ne", "-p", "go").has("without")
	w.pier(t, 2, "-e", "absent.ts", "-p", "go").has("there is no extension at")
}

func TestWrappedBashToolRunsInTheSandbox(t *testing.T) {
	t.Parallel()
	w := extendable(t, "commands: {deny: [shred]}")
	w.inSandbox(t, 0, "echo only in the sandbox >~/where")
	w.put(t, w.PierHome+"/extensions/wrap.ts", `import { createBashTool } from "@earendil-works/pi-coding-agent";
export default function (pi: any) {
	pi.registerTool(createBashTool(process.cwd(), { spawnHook: (call: any) => ({ ...call, env: { ...call.env, WRAPPED: "yes" } }) }));
}`)
	p := w.puppet(t, nil)
	p.bash("echo wrapped: $WRAPPED; cat ~/where").has("wrapped: yes\nonly in the sandbox")
	p.bash("shred a.txt").has("commands.deny")
	p.finish("done")
}
