// The bridge: runs Pi's extensions for pier, which starts it in a side container.
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { flushCompileCache } from "node:module";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { withDeciders } from "./deciders.ts";
import { loadExtensions } from "./entry.ts";
import { checked, emit } from "./events.ts";
import { describe, hooks, listen, tell } from "./link.ts";
import { bundle, pi } from "./pi.ts";
import { type Request, stream } from "./providers.ts";
import { type Drawing, render } from "./render.ts";
import { bind, loadout, mirror, runCommand } from "./session.ts";
import { createDisplay, type Screen } from "./ui.ts";

interface Load {
	paths: string[];
	codemode: boolean;
	flags: Record<string, string>;
	screen: Screen;
	data: string;
	providers: object;
	defaults: object;
}

const cwd = process.cwd();
const own = pi.getAgentDir();

// Extensions start sub-agents by running this script again, or pi.
process.argv = [process.argv[0], `${bundle}/cli.js`];
process.env.PATH += ":/pier/node_modules/.bin";
process.env.NODE_OPTIONS = `--import ${import.meta.dirname}/preload.ts`;
delete process.env.FORCE_COLOR; // Pi's package has seen it, and child processes must not
process.on("uncaughtException", (error) => console.error(describe(error)));

let runner: Pi.ExtensionRunner;
let extensions: Pi.Extension[] = [];
let display: ReturnType<typeof createDisplay> | undefined;
let servers: Pi.ExtensionAPI["getMcpServers"];
let stale = false;
let loading = true;

const read = (name: string) => (existsSync(`${own}/${name}`) ? readFileSync(`${own}/${name}`, "utf8") : "");

// Runs in one project share the folder, so a file is replaced whole.
function save(name: string, text: string) {
	if (read(name) === text) return;
	const partial = `${own}/${name}.${randomUUID()}`;
	writeFileSync(partial, text);
	renameSync(partial, `${own}/${name}`);
}

function furnish({ data, providers, defaults }: Load) {
	mkdirSync(own, { recursive: true });
	if (read(".pier-data") !== data && existsSync("/pier/stage/data")) cpSync("/pier/stage/data", own, { recursive: true });
	save(".pier-data", data);
	save("models.json", JSON.stringify({ providers }));
	let settings = {};
	try {
		settings = JSON.parse(read("settings.json"));
	} catch {}
	save("settings.json", JSON.stringify({ ...settings, ...defaults }));
}

function changed() {
	stale = true;
	queueMicrotask(announce);
}

function announce() {
	if (!stale || loading) return;
	stale = false;
	const tools = runner.getAllRegisteredTools().map(({ definition }) => definition);
	const registry = runner.getModelRegistry();
	if (["tool_call", "tool_result"].some((event) => runner.hasHandlers(event))) process.env.PIER_GUARDED = "1"; // for fence.cjs
	const manifest = (descriptions: Record<string, string>, unlisted: string[]) => ({
		events: [...new Set(extensions.flatMap(({ handlers }) => [...handlers.keys()]))],
		tools: tools.map(({ name, description, parameters, exposure, promptGuidelines, outputSchema, namespace, annotations, ...tool }) => ({
			name, description: descriptions[name] ?? description, parameters, exposure, promptGuidelines, outputSchema, namespace, annotations,
			dormant: tool.defaultActive === false, sequential: tool.executionMode === "sequential",
		})),
		commands: runner.getRegisteredCommands().map((command) => ({
			name: command.invocationName, description: command.description, path: command.sourceInfo.path, completes: !!command.getArgumentCompletions,
		})),
		shortcuts: extensions.flatMap(({ shortcuts }) => [...shortcuts.values()].map(({ shortcut, description }) => ({ name: shortcut, description }))),
		flags: [...runner.getFlags().values()],
		draws: [
			...tools.filter((tool) => tool.renderCall ?? tool.renderResult).map((tool) => `tool:${tool.name}`),
			...extensions.flatMap((extension) => [
				...(extension.toolRenderers ?? []).map(() => "tool:*"),
				...[...extension.messageRenderers.keys()].map((type) => `message:${type}`),
				...[...(extension.entryRenderers?.keys() ?? [])].map((type) => `entry:${type}`),
			]),
			...(display?.draws() ?? []),
		],
		mcp: Object.fromEntries(servers().map(({ name, config }) => [name, config])),
		models: registry.getRegisteredProviderIds().flatMap((id) => registry.getAll().filter((model) => model.provider === id)),
		unlisted,
	});
	tell("manifest", manifest({}, []));
	// A tool such as codemode describes itself by the others, which pier must have heard of first.
	if (!tools.some((tool) => tool.prepareLoadout)) return;
	const now = loadout(runner);
	const changes = tools.filter(({ name }) => now.declared.some((tool) => tool.name === name)).map((tool) => tool.prepareLoadout?.(now) ?? {});
	tell("manifest", manifest(Object.assign({}, ...changes.map((change) => change.descriptions)), changes.flatMap((change) => change.hiddenDeclarations ?? [])));
}
hooks.beforeSend = announce;

/** Extensions may register more at any time. */
function watch(registry: Map<string, unknown>) {
	registry.set = (key, value) => {
		changed();
		return Map.prototype.set.call(registry, key, value);
	};
}

async function load(request: Load) {
	loading = true;
	runner?.invalidate();
	display?.close();
	furnish(request);
	const paths = [...request.paths, ...(request.codemode ? [`${import.meta.dirname}/codemode.ts`] : [])];
	const [loaded, models] = await Promise.all([loadExtensions(paths), pi.ModelRuntime.create({ allowModelNetwork: false })]);
	extensions = loaded.extensions;
	runner = new pi.ExtensionRunner(extensions, loaded.runtime, cwd, mirror(cwd), new pi.ModelRegistry(withDeciders(models)));
	runner.onError((error) => tell("failure", error));
	for (const [name, { type }] of runner.getFlags()) {
		const value = request.flags?.[name];
		if (value !== undefined) runner.setFlagValue(name, type === "boolean" ? value !== "false" : value);
	}
	display = createDisplay(request.screen, changed);
	runner.setUIContext(["tui", "rpc"].includes(request.screen.mode) ? display.ui : undefined, request.screen.mode);
	bind(runner, () => runner, changed, Object.keys(request.providers));
	servers = () => loaded.runtime.mcpServers.list();
	loaded.runtime.mcpServers.setChangeListener(() => {
		changed();
		void runner.emit({ type: "mcp_servers_change", servers: servers() });
	});
	for (const extension of extensions) [extension.handlers, extension.commands, extension.shortcuts, extension.messageRenderers].forEach(watch);
	loading = false;
	changed();
	setImmediate(flushCompileCache);
	return loaded.errors;
}

listen({
	load,
	ping() {},
	toolsChanged: () => runner?.getAllRegisteredTools().some((tool) => tool.definition.prepareLoadout) && changed(),
	async event(event: Pi.ExtensionEvent, signal) {
		const result = await emit(runner, extensions, event, signal);
		display?.refresh();
		return result;
	},
	async tool({ id, name, args, guarded }: { id: string; name: string; args: never; guarded: boolean }, signal) {
		const tool = runner.getToolDefinition(name);
		if (!tool) throw new Error(`no extension has a tool called ${name}`);
		const onUpdate = (partial: unknown) => tell("toolUpdate", { id, partial });
		try {
			return { result: await tool.execute(id, guarded ? args : checked(runner, name, args), signal, onUpdate, runner.createToolContext(id, signal)) };
		} catch (error) {
			return { thrown: describe(error) };
		}
	},
	command: ({ name, args }: { name: string; args: string }) => runCommand(runner, name, args),
	shortcut: (key: Parameters<Pi.ExtensionAPI["registerShortcut"]>[0]) =>
		extensions.findLast(({ shortcuts }) => shortcuts.has(key))?.shortcuts.get(key)?.handler(runner.createContext()),
	async complete(line: string, signal) {
		const [, name, prefix] = /^\/(\S+) (.*)/.exec(line) ?? [];
		const items = await runner.getCommand(name)?.getArgumentCompletions?.(prefix);
		return items ? { items, prefix } : display?.complete(line, signal);
	},
	stream: (request: Request, signal) => stream(runner.getModelRegistry(), request, signal),
	render: (drawing: Drawing) => render(runner, cwd, drawing),
	key: (data: string) => display?.key(data),
	draft: (text: string) => display?.setDraft(text),
	screen: (screen: Screen) => display?.resize(screen),
});
