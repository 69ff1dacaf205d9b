// Runs first in each of the bridge's threads. A program that an extension starts may be the project's, or read the
// project's config, and it has the bridge's user. So it starts behind the guest's fence, from where it can neither
// enter the bridge nor change the code that the bridge has cached in the vault.
const { ChildProcess } = require("node:child_process");
const { accessSync, constants, statSync } = require("node:fs");
const os = require("node:os");
const { resolve } = require("node:path");

const vault = "/.pier-vault"; // sandbox.VaultDir

function runnable(path) {
	try {
		accessSync(path, constants.X_OK);
		return statSync(path).isFile();
	} catch {
		return false;
	}
}

function fenced(options) {
	const env = options.envPairs ?? [];
	const search = env.find((pair) => pair.startsWith("PATH="))?.slice("PATH=".length) ?? "/usr/local/bin:/usr/bin:/bin";
	const candidates = (options.file.includes("/") ? [""] : search.split(":")).map((folder) => resolve(String(options.cwd ?? ""), folder, options.file));
	const path = candidates.find(runnable);
	// Extensions look for a program by starting it, so a missing one must still fail as ENOENT.
	if (!path) return { ...options, file: "/pier/nowhere" };
	const args = ["pier-guest", "fence", vault, process.env.PIER_GUARDED ? "required" : "wanted", path, ...options.args];
	const envPairs = env.map((pair) => pair.replace(`NODE_COMPILE_CACHE=${vault}`, `NODE_COMPILE_CACHE=${os.homedir()}/.cache`));
	return { ...options, file: "/.pier/pier-guest", args, envPairs };
}

// Every function of child_process ends in one of these two.
const { spawn } = ChildProcess.prototype;
ChildProcess.prototype.spawn = function (options) {
	const result = spawn.call(this, fenced(options));
	Object.assign(this, { spawnfile: options.file, spawnargs: options.args });
	return result;
};
const blocking = process.binding("spawn_sync");
const spawnSync = blocking.spawn;
blocking.spawn = (options) => spawnSync(fenced(options));

// Pi's loader keeps what it has compiled in the temporary folder, and has no setting for that.
const { tmpdir } = os;
os.tmpdir = () => (/\/jiti[/-]/.test(new Error().stack?.split("\n")[2] ?? "") ? vault : tmpdir());

process.execArgv = []; // a forked process is fenced already
