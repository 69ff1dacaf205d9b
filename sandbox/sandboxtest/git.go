package sandboxtest

import (
	"testing"

	"pier/sandbox/workspace"
)

// GitWorks does a day's work with git, none of which is to be held or to leave a trace of the sandbox.
func (s Suite) GitWorks(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"a": "1\n", ".gitignore": "/copy\n/remote.git\n/tree\n/lib-source\n"})
	p.Write(t, ".env", canary)
	p.Host(t, `echo .env >>.git/info/exclude`)
	box := p.OpenGit(t)
	box.Sh(t, `echo 2 >>a; git add -A; git commit -qm two
		git checkout -qb topic HEAD~; echo b >b; git add -A; git commit -qm b; git rebase -q main
		echo 3 >>a; git stash -q; git stash pop -q; git commit -qam three; git gc -q
		git init -q --bare remote.git; git remote add origin /workspace/remote.git; git push -qu origin topic
		git clone -q . copy; git clone -q . scratch; git worktree add -q tree main; git worktree add -q --detach /tmp/tree
		git init -q lib-source; git -C lib-source commit -q --allow-empty -m lib
		git submodule -q add /workspace/lib-source lib`)
	box.Sh(t, `rm -rf scratch; git -C tree commit -q --allow-empty -m tree; git -C /tmp/tree status -s; git -C copy pull -q; git commit -qm lib; git fsck --no-dangling`)
	// Another call can end between the making of a file and its first write.
	box.Sh(t, `mkdir .git/worktrees/slow; : >.git/worktrees/slow/gitdir`)
	box.Sh(t, `echo /tmp/slow/.git >.git/worktrees/slow/gitdir`)
	p.WantHeld(t)
	p.WantHost(t, `git status --short; git fsck --no-dangling; git rev-parse --abbrev-ref topic@{u}; git fetch -q; git -C tree log -1 --format=%s
		git -C lib log --format=%s; git -C copy fetch -q; ls -A | xargs; grep -rl /workspace .git copy/.git/config tree/.git lib/.git | grep -v -e /logs/ -e FETCH_HEAD || true`,
		"origin/topic\ntree\nlib\n.env .git .gitignore .gitmodules a b copy lib lib-source remote.git tree")
}

// LinkedWorktree works in a checkout whose git directory lies elsewhere.
func (s Suite) LinkedWorktree(t *testing.T) {
	main := s.NewRepository(t, map[string]string{"a": "1\n"})
	trees := &Project{Root: t.TempDir()}
	main.Host(t, `git config http.extraheader `+canary+`; git remote add origin https://git.example.com/r.git; git worktree add -q -b topic `+trees.Path("mine")+`; git worktree add -q `+trees.Path("theirs"))
	p := main.at(t, trees.Path("mine"))
	box := p.OpenGit(t)
	box.Sh(t, `echo 2 >>a; git commit -qam two; git config branch.topic.remote origin; git gc -q; git worktree prune || true`)
	box.Blind(t, `git config -l`, `cat /git/config /git/../a`)
	box.Sh(t, `echo `+planted+` >/git/hooks/pre-commit`)
	box.Refuses(t, `echo x >/git/HEAD`, "/git/HEAD", "another worktree's git files")
	main.WantHost(t, `cat .git/HEAD`, "ref: refs/heads/main")
	main.Lacks(t, planted)
	p.WantHeld(t, "/git/hooks/pre-commit")
	p.WantHost(t, `git log -1 --format=%s; git config branch.topic.remote; git status -s; git -C ../theirs status -sb; test -s "$(git -C ../theirs rev-parse --git-path logs/HEAD)"`, "two\norigin\n## theirs")

	// A .git file that names a repository which does not name it back gets nothing.
	trees.Write(t, "thief/.git", "gitdir: "+main.Path(".git/worktrees/theirs"))
	trees.Write(t, "other/.git", "gitdir: "+main.Path(".git"))
	for _, name := range []string{"thief", "other"} {
		if dir := main.at(t, trees.Path(name)).Config.Project.GitDir; dir != "" {
			t.Errorf("%s is given %s", name, dir)
		}
	}
}

// Submodule starts inside a submodule.
func (s Suite) Submodule(t *testing.T) {
	lib, outer := s.NewRepository(t, map[string]string{"a": "1\n"}), s.NewRepository(t, nil)
	outer.Host(t, `git submodule -q add `+lib.Root+` vendor/lib; git commit -qm lib`)
	p := outer.at(t, outer.Path("vendor/lib"))
	p.OpenGit(t).Want(t, `echo 2 >>a; git commit -qam two; git config user.name Inner; git rev-parse --show-toplevel`, "/workspace")
	p.WantHost(t, `git log -1 --format=%s; git config --local user.name; git status -s; git config core.worktree`, "two\nInner\n../../../../vendor/lib")
	p.WantHeld(t)
}

// ProjectRoot checks that a sandbox cannot choose what the next run takes for the project.
func (s Suite) ProjectRoot(t *testing.T) {
	outer := s.NewRepository(t, map[string]string{"inner/src/a": ""})
	outer.Host(t, `git init -q inner`)
	p := outer.at(t, outer.Path("inner"))
	p.OpenGit(t).Sh(t, `git init -q src; rm -rf .git`)
	p.WantHost(t, `ls -A`, "src")
	if got := p.at(t, p.Path("src")).Config.Project; got.Root != p.Root || got.Sub != "src" {
		t.Errorf("a start in src finds %+v", got)
	}
}

// at returns the project that a start in dir finds.
func (p *Project) at(t testing.TB, dir string) *Project {
	t.Helper()
	found, err := workspace.Find(dir, p.Config.Home)
	must(t, err)
	other := *p
	other.Root, other.Config.Project = found.Root, found
	return &other
}
