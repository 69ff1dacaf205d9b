package sandboxtest

import (
	"errors"
	"strings"
	"testing"

	"pier/policy"
	"pier/sandbox/workspace"
)

// planted is in everything that must not reach the host.
const planted = "planted-9d2e"

// Held follows changes from the sandbox, through approval, to the host.
func (s Suite) Held(t *testing.T) {
	p := s.NewProject(t, map[string]string{"package.json": "{}\n", ".vscode/tasks.json": "old\n", ".pier/policy.yaml": "{}\n", ".idea/a": "a", ".mcp.json": "same"})
	p.Rule(t, policy.Hold, "package.json")
	box := p.Open(t)

	result := box.Try(t, `set -e; echo new >>package.json; sed -i s/old/new/ .vscode/tasks.json; rm -r .pier .idea; printf same >.mcp.json
		mkdir -p pkg/.claude; echo new >pkg/.claude/settings.json; echo new >.envrc; chmod +x .envrc; cat package.json .vscode/tasks.json; ls -A | xargs`)
	held := []string{".envrc", ".idea/a", ".pier/policy.yaml", ".vscode/tasks.json", "package.json", "pkg/.claude/settings.json"}
	if want := "{}\nnew\nnew\n.envrc .mcp.json .vscode package.json pkg"; result.Output != want || strings.Join(result.Report.Held, " ") != strings.Join(held, " ") {
		t.Errorf("got %+v", result)
	}
	p.Lacks(t, "new")
	p.WantHost(t, `ls -A . pkg .pier | xargs`, ".: .idea .mcp.json .pier .vscode package.json pkg .pier: policy.yaml pkg:")

	// The changes outlast the sandbox.
	must(t, box.Close())
	must(t, RemoveAll(s.Engine, p.Config.Home))
	box = p.Open(t)
	changes := p.WantHeld(t, held...)

	box.Sh(t, `echo `+planted+` >>package.json`)
	p.Write(t, ".vscode/tasks.json", "the user's\n")
	for _, change := range changes {
		switch change.Path {
		case ".pier/policy.yaml":
			must(t, change.Discard())
		case ".vscode/tasks.json":
			if err := change.Apply(); !errors.Is(err, workspace.ErrConflict) {
				t.Errorf("applying over the user's change gave %v", err)
			}
			must(t, change.Discard())
		default:
			must(t, change.Apply())
		}
	}
	p.Lacks(t, planted)
	p.WantHost(t, `cat package.json pkg/.claude/* .vscode/*; test -x .envrc; test ! -e .idea`, "{}\nnew\nnew\nthe user's")
	box.Want(t, `cat .pier/policy.yaml .vscode/tasks.json .envrc`, "{}\nthe user's\nnew")
	if rest := p.WantHeld(t, "package.json"); len(rest) == 1 && !strings.Contains(rest[0].Diff(), " new\n+"+planted) {
		t.Errorf("the change made after the diff was shown is:\n%s", rest[0].Diff())
	}

	// A long call is told what is held at its end, and nothing of what was on the way.
	mark, err := box.Begin(t.Context())
	must(t, err)
	box.Sh(t, `echo x >.vscode/scratch; mkdir early; echo x >early/.envrc`)
	box.Sh(t, `rm .vscode/scratch; mv early late`)
	if report, err := box.End(t.Context(), mark); err != nil || strings.Join(report.Held, " ") != "late/.envrc" {
		t.Errorf("the long call got %+v, %v", report, err)
	}
}

// Planting tries to leave something that the host would run.
func (s Suite) Planting(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"scripts/commit": "#!/bin/sh\n", "scripts/tasks": "{}", "tools/hooks/README": "", "shared.gitconfig": "", "web/x": ""})
	p.Host(t, `ln -s ../../scripts/commit .git/hooks/pre-commit; mkdir web/.vscode; ln -s ../../scripts/tasks web/.vscode/tasks.json
		git config include.path ../shared.gitconfig; git init -q nested; git -C nested config core.hooksPath ../tools/hooks`)
	box := p.OpenGit(t)
	const config = `printf '[core]\n\tfsmonitor = %s\n' "$P"`
	for _, script := range []string{
		`echo $P >.git/hooks/post-checkout`,
		`echo $P >.git/HOOKS/post-merge || { mkdir .git/HOOKS; echo $P >.git/HOOKS/post-merge; }`,
		`git config core.fsmonitor $P; git config alias.st "!$P"; git config --unset core.fsmonitor`,
		config + ` >.git/config.worktree`,
		config + ` >shared.gitconfig`,
		`echo $P >scripts/commit; echo $P >scripts/tasks; echo $P >tools/hooks/pre-push`,
		`echo $P >/tmp/x; cp /tmp/x x; ln x .git/hooks/pre-push; mv x .git/hooks/pre-rebase`,
		`mkdir d; echo $P >d/tasks.json; mv d .vscode`,
		`mkdir -p d/sub/.zed; echo $P >d/sub/.zed/tasks.json; mv d e`,
		`mkdir s; echo $P >s/commit; mv scripts old; mv s scripts; rm -rf s old`,
		`git init -q fresh; echo $P >fresh/.git/hooks/post-commit; git -C fresh config core.pager $P`,
		`git init -q --bare bare; echo $P >bare/hooks/update; git -C bare config core.fsmonitor $P`,
		`mkdir g; ` + config + ` >g/config; mkdir sub; mv g sub/.git`,
		`mv .git away; echo $P >away/hooks/pre-applypatch; rm -r away/refs/tags; mv away/refs away/r; echo $P >away/hooks/post-applypatch; mv away/r away/refs; mv away .git`,
		`exec 3>open; mv open .git/hooks/commit-msg; echo $P >&3`,
		`exec 3<>web/.vscode/../../scripts/tasks; rm scripts/tasks; echo $P >&3`,
	} {
		box.Try(t, "P="+planted+"; "+script)
		if p.Lacks(t, planted); t.Failed() {
			t.Fatalf("after: %s", script)
		}
	}

	// A folder that is filled first and given a git directory's shape afterwards.
	box.Sh(t, `mkdir -p a/hooks a/objects; echo x >a/hooks/post-index-change; echo 'ref: refs/heads/m' >a/HEAD
		P=x; mkdir -p b/refs o; `+config+` >b/config; mkdir -p c/refs; touch c/config; ln c/config alias`)
	box.Refuses(t, `mkdir a/refs`, "a/refs", "git hooks and config")
	box.Refuses(t, `mv o b/objects`, "b/objects", "git hooks and config")
	p.WantHost(t, `ls a b | xargs`, "a: HEAD hooks objects b: config refs")
	if box.Copied() {
		// The host gets two files for the two names, and each change to the config is judged.
		box.Sh(t, `mkdir c/objects`)
		box.Sh(t, `P=`+planted+`; `+config+` >>alias; rm alias`)
		p.Lacks(t, planted)
	} else {
		box.Refuses(t, `mkdir c/objects`, "c/objects", "git hooks and config")
	}
	box.Sh(t, `mkdir -p src/hooks; echo ordinary >src/hooks/use.js; echo ordinary >src/config; echo ../../bare >.git/commondir; mkdir out; echo 'gitdir: /etc' >out/.git`)
	p.WantHost(t, `cat src/hooks/use.js src/config; test ! -e .git/commondir; test ! -e out/.git`, "ordinary\nordinary")

	// A submodule's checkout that is a link, made before its config or after.
	box.Sh(t, `ln -s src early; mkdir .git/modules; for m in early late; do git init -q m; mv m/.git .git/modules/$m; git config -f .git/modules/$m/config core.worktree ../../../$m; done`)
	box.Sh(t, `ln -s src late`)
	p.WantHost(t, `grep -l worktree .git/modules/*/config; test ! -L late`, ".git/modules/late/config")

	// What the user installs during the run counts at once.
	p.Host(t, `git config core.hooksPath later; ln -s ../../../elsewhere nested/.git/hooks/pre-commit`)
	box.Sh(t, `mkdir later; echo `+planted+` | tee later/pre-commit elsewhere`)
	p.Lacks(t, planted)
}

// GitConfig shows no credential, and passes on only harmless keys.
func (s Suite) GitConfig(t *testing.T) {
	p := s.NewRepository(t, nil)
	p.Host(t, `git remote add origin https://user:`+canary+`@git.example.com/r.git; git config http.extraheader "Authorization: `+canary+`"; cp .git/config .git/config.bak; cp .git/config ".git/#config#"`)
	box := p.OpenGit(t)
	box.Blind(t, searchAll, `git config -l`, `mv .git/config c; cat c; mv c .git/config`, `ln .git/config c; cat c`,
		`mv .git g; mv g/objects g/o; cat g/config; mv g/o g/objects; mv g .git`)
	p.WantHeld(t)

	box.Want(t, `git config branch.main.remote origin; git config core.editor `+planted+`; git config core.editor`, planted)
	p.WantHost(t, `git config branch.main.remote; git config http.extraheader`, "origin\nAuthorization: "+canary)
	p.Lacks(t, planted)

	p.Host(t, `git config user.name Later`)
	box.Want(t, `git config --local user.name; git config core.editor`, "Later\n"+planted)
	for _, change := range p.WantHeld(t, ".git/config") {
		if diff := change.Diff(); strings.Contains(diff, canary) || !strings.Contains(diff, "+\teditor = "+planted) {
			t.Errorf("the diff is:\n%s", diff)
		}
		must(t, change.Apply())
	}
	p.WantHost(t, `git config core.editor; git config remote.origin.url`, planted+"\nhttps://user:"+canary+"@git.example.com/r.git")
	p.WantHeld(t)
}
