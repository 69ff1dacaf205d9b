package sandboxtest

import (
	"runtime"
	"testing"

	"pier/policy"
)

// seeds reports whether a sandbox's node_modules starts as a copy of the host's.
func (s Suite) seeds(t *testing.T) bool {
	machine, err := s.Engine.Machine(t.Context())
	must(t, err)
	return runtime.GOOS == "linux" && !machine.Remote
}

// Private gives the sandbox its own dependency and build folders.
func (s Suite) Private(t *testing.T) {
	p := s.NewRepository(t, map[string]string{
		"package.json": "{}", "web/package.json": "{}", "rs/Cargo.toml": "", "fixtures/node_modules/kept": "tracked\n", ".gitignore": "/node_modules/\n.venv/\n",
	})
	for name, content := range map[string]string{"node_modules/dep/index.js": "host\n", "node_modules/dep/.npmrc": canary, ".venv/bin/python": "host\n", "cache/x": ""} {
		p.Write(t, name, content)
	}
	p.Rule(t, policy.Private, "cache/")
	box := p.OpenGit(t)

	if s.seeds(t) {
		box.Want(t, `cat node_modules/dep/index.js; ls -A node_modules/dep`, "host\nindex.js")
	}
	box.Want(t, `test ! -e .venv; test ! -e cache; cat fixtures/node_modules/kept`, "tracked")
	box.Sh(t, `P=`+planted+`; rm -rf node_modules; test ! -e node_modules
		mkdir -p node_modules/dep/.vscode web/node_modules .venv cache; echo $P | tee node_modules/dep/index.js node_modules/dep/.vscode/x web/node_modules/x .venv/x cache/x
		mkdir rs/tmp; echo $P >rs/tmp/tag; python3 -c 'import os; os.rename("rs/tmp", "rs/target"); os.rename("web", "site")'
		mkdir -p src/target; echo source >src/target/mod.c; echo edited >fixtures/node_modules/kept`)
	box.Sh(t, `mkdir new; touch new/Cargo.toml; mkdir new/target; echo `+planted+` >new/target/x`)
	// A program may take a folder with two links for one with no subfolder.
	box.Want(t, `find new -maxdepth 0 -links 2`, "")
	// Neither the index nor a rename changes which folders those are.
	box.Want(t, `git add -f node_modules/dep/index.js; git rm -rq --cached fixtures; rm rs/Cargo.toml`, "")
	must(t, box.Close())
	box = p.Open(t)
	box.Want(t, `echo `+planted+` >>node_modules/dep/index.js; cat site/node_modules/x rs/target/tag fixtures/node_modules/kept`, planted+"\n"+planted+"\nedited")
	p.Lacks(t, planted)
	p.WantHost(t, `cat node_modules/dep/index.js src/target/mod.c fixtures/node_modules/kept; ls site rs | xargs`, "host\nsource\nedited\nrs: site: package.json")
	p.WantHeld(t)
}
