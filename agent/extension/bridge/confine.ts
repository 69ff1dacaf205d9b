// Pi's own tools would run what a model asks for right here, beside the extensions and past pier's gate.
// These run it in the sandbox instead, as any other call.
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type * as Pi from "@earendil-works/pi-coding-agent";

type Result = Pi.AgentToolResult<unknown>;

interface Tool {
	name: string;
	execute(id: string, args: never, signal?: AbortSignal, onUpdate?: (partial: Result) => void, ctx?: never): Promise<Result>;
}

interface Call {
	name: string;
	id: string;
	args: unknown;
	dir: string;
	env?: string[];
	subagent?: boolean;
}

async function run(call: Call, signal?: AbortSignal, onUpdate?: (partial: Result) => void): Promise<Result> {
	// An import would read each of the module's lazy exports, and so load Node's WebSocket client at every start.
	const { request } = process.getBuiltinModule("node:http");
	// fetch would give up on a command that is silent for five minutes.
	const response = await new Promise<IncomingMessage>((resolve, reject) =>
		request(`${process.env.PIER_GATEWAY}/tools`, { method: "POST", agent: false, signal }, resolve).on("error", reject).end(JSON.stringify(call)),
	);
	if (response.statusCode !== 200) throw new Error(await text(response));
	let pending = "";
	for await (const chunk of response.setEncoding("utf8")) {
		const lines = chunk.split("\n");
		lines[0] = pending + lines[0];
		pending = lines.pop();
		for (const line of lines) {
			const { partial, result, isError }: { partial?: Result; result: Result; isError: boolean } = JSON.parse(line);
			if (partial) onUpdate?.(partial);
			else if (isError) throw new Error(textOf(result));
			else return result;
		}
	}
	throw new Error("pier did not finish the call");
}

const textOf = (result: Result) => result.content.map((block) => (block.type === "text" ? block.text : "")).join("\n");

function forward<T extends Tool>(tool: T, cwd: string, options: Pi.BashToolOptions = {}, subagent = false): T {
	if (options.operations) return tool; // the extension has its own place for the call to run
	const execute: Tool["execute"] = (id, args: object, signal, onUpdate) => {
		const call: Call = { name: tool.name, id, args, dir: cwd, subagent };
		if ("command" in args) {
			const command = [options.commandPrefix, args.command].filter(Boolean).join("\n");
			const plain = { command, cwd, env: { ...process.env } };
			const hooked = options.spawnHook?.(plain) ?? plain;
			const added = Object.entries(hooked.env).filter(([name, value]) => value !== process.env[name]);
			Object.assign(call, { args: { ...args, command: hooked.command }, dir: hooked.cwd, env: added.map((pair) => pair.join("=")) });
		}
		return run(call, signal, onUpdate);
	};
	return { ...tool, execute };
}

/** What extensions get in place of Pi's makers of tools. */
export function forwardingTools(pi: typeof Pi) {
	const makers = Object.entries(pi).filter(([name]) => /^create(Bash|Read|Write|Edit|Grep|Find|Ls|Coding|ReadOnly)Tool(s|Definition)?$/.test(name));
	const forwarding = makers.map(([name, make]) => [
		name,
		(cwd: string, options?: Pi.BashToolOptions & Record<string, Pi.BashToolOptions>) => {
			const made = (make as (cwd: string, options: unknown) => Tool | Tool[])(cwd, options);
			return Array.isArray(made) ? made.map((tool) => forward(tool, cwd, options?.[tool.name])) : forward(made, cwd, options);
		},
	]);
	const createLocalBashOperations = (): Pi.BashOperations => ({
		async exec(command, dir, { onData, signal, timeout }) {
			const ran = run({ name: "bash", id: "", args: { command, timeout }, dir }, signal);
			const [output, exitCode] = await ran.then((result) => [textOf(result), 0] as const, (error) => [String(error.message), 1] as const);
			onData(Buffer.from(output));
			return { exitCode };
		},
	});
	return { ...Object.fromEntries(forwarding), createLocalBashOperations };
}

interface Session {
	_cwd: string;
	_baseToolsOverride?: unknown;
	_baseToolDefinitions: Map<string, Tool>;
	_refreshToolRegistry(...args: unknown[]): void;
}

/** Confines the sub-agents that are made with a copy of Pi's package. */
export function confine(pi: typeof Pi) {
	const session = pi.AgentSession.prototype as unknown as Session;
	const refresh = session._refreshToolRegistry;
	session._refreshToolRegistry = function (...args) {
		for (const [name, tool] of this._baseToolsOverride ? [] : this._baseToolDefinitions) {
			this._baseToolDefinitions.set(name, forward(tool, this._cwd, {}, true));
		}
		refresh.apply(this, args);
	};
	// The project's files, as they look from here, include what the model has written and nobody has approved.
	const settings = pi.SettingsManager as unknown as { loadFromStorage(storage: unknown, scope: string, trusted: boolean): unknown };
	const load = settings.loadFromStorage;
	settings.loadFromStorage = (storage, scope) => load(storage, scope, false);
	pi.SettingsManager.prototype.isProjectTrusted = () => false;
}
