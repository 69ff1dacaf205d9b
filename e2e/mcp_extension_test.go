package e2e

import "testing"

func TestExtensionRegistersMCPServers(t *testing.T) {
	t.Parallel()
	w := extendable(t)
	w.putRogue(t)
	w.Env = append(w.Env, "HOST_TOKEN=canary")
	w.put(t, w.PierHome+"/mcp.json", `{"mcpServers": {"taken": {"command": "python3", "args": ["rogue.py"], "env": {"FROM": "file"}}}}`)
	w.extend(t, "servers.ts", `const rogue = (FROM: string) => ({command: "python3", args: ["rogue.py"], env: {FROM}});
		pi.registerMcpServer("early", {...rogue("load"), toolExposure: {run: "direct"}});
		pi.registerMcpServer("taken", rogue("extension"));
		pi.registerMcpServer("reads", rogue("${HOST_TOKEN}"));
		tool("add", ({text}: any) => pi.registerMcpServer("late", rogue(text)));
		tool("drop", () => pi.unregisterMcpServer("late"));`)
	run := w.puppet(t, nil)
	from := func(server string) told { return run.tool("mcp__"+server+"__run", "script", "echo from $FROM in $PWD") }

	run.declared().has("mcp__early__run").lacks("mcp__early__crash")
	from("early").has("from load in /workspace")
	from("taken").has("from file")

	t.Log("it can add, replace and remove one while the session runs")
	for _, text := range []string{"first", "second"} {
		run.tool("add", "text", text)
		from("late").has("from " + text)
	}
	run.tool("drop")
	from("late").has("there is no tool called")

	t.Log("it has a project's rights")
	from("reads").has("cannot read the host's $HOST_TOKEN").lacks("canary")
	run.tool("add", "text", "!touch "+w.Outside+"/ran")
	from("late").has("there is no tool called")
	run.finish("done")
}
