// Loads extensions through Pi's loader, with pi.exec leading to the sandbox.
import { randomUUID } from "node:crypto";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { ask } from "./link.ts";
import { pi } from "./pi.ts";

const entries = "/.pier-vault/entries";
const nowhere = "/pier/nowhere";

// What names Node, or a file that only this container has, can run only here.
const nodeOrPi = /^(node|pi)$|\/node$/;
const ownFile = /^(--?[\w-]+=)?\/(pier|tmp|home\/pier)\//;

function runsOnlyHere(command: string, args: string[], cwd: string) {
	// Only a shell's script is searched for names. Other text, such as a commit message, may be the model's.
	const words = /(^|\/)(ba|da|z)?sh$/.test(command) ? args.flatMap((arg) => arg.split(/[\s='"]/)) : args;
	return nodeOrPi.test(command) || [command, `${cwd}/`, ...words].some((word) => ownFile.test(word));
}

Reflect.set(globalThis, "pierAdapt", (api: Pi.ExtensionAPI) => {
	const local = api.exec;
	api.exec = (command, args = [], options) => {
		const cwd = resolve(options?.cwd ?? ".");
		const own = runsOnlyHere(command, args, cwd);
		return own ? local(command, args, { ...options, cwd }) : ask("exec", { argv: [command, ...args], cwd, timeout: options?.timeout }, options?.signal);
	};
	return api;
});

function entryFor(path: string) {
	const entry = `${entries}${path}.ts`;
	mkdirSync(dirname(entry), { recursive: true });
	const partial = `${entry}.${randomUUID()}`; // other containers share the folder
	writeFileSync(partial, `import factory from ${JSON.stringify(path)};\nexport default (api) => factory(pierAdapt(api));\n`);
	renameSync(partial, entry);
	return entry;
}

export async function loadExtensions(paths: string[]) {
	const loaded = await pi.discoverAndLoadExtensions(paths.map(entryFor), nowhere, nowhere);
	const original = (entry: string) => entry.slice(entries.length, -".ts".length);
	for (const failure of loaded.errors) failure.path = original(failure.path);
	for (const extension of loaded.extensions) {
		const path = original(extension.path);
		Object.assign(extension, { path, resolvedPath: path });
		Object.assign(extension.sourceInfo, { path, baseDir: dirname(path) });
	}
	return loaded;
}
