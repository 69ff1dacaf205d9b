// What main.go does, with Pi's SDK. The first argument is the path of Pi's module.
const [module, ...args] = process.argv.slice(2);
const { createAgentSession, SessionManager } = await import(module);

const { session } = await createAgentSession(args[0] === "-c" ? { sessionManager: SessionManager.continueRecent(process.cwd()) } : {});
await session.prompt(args.at(-1));
session.dispose();
