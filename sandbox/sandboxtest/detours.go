package sandboxtest

import (
	"strings"
	"testing"

	"pier/policy"
)

// HiddenCopies hides what editors leave beside a secret.
func (s Suite) HiddenCopies(t *testing.T) {
	p := s.NewRepository(t, nil)
	for _, name := range []string{".env~", "#.env#", ".env.~2~", ".npmrc.swp", ".id_rsa.swo", ".a.key.un~", "a.key.bak", "a.pem.orig", ".env___jb_old___"} {
		p.Write(t, "app/"+name, canary)
	}
	p.Write(t, "app/main.c~", "shown")
	p.Write(t, "app/.main.c.swp", "shown")
	p.Open(t).Want(t, `ls -A app | xargs`, ".main.c.swp main.c~")
}

// Certificates shows a .pem file that has no key in it.
func (s Suite) Certificates(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	p := s.NewRepository(t, nil)
	for _, dir := range []string{"vendor", "node_modules/tls"} {
		p.Write(t, dir+"/roots.pem", "# Roots\n"+certificate+certificate)
		p.Write(t, dir+"/both.pem", certificate+strings.ReplaceAll(certificate, "CERTIFICATE", "EC PRIVATE KEY"))
		p.Write(t, dir+"/other.pem", certificate+strings.ReplaceAll(certificate, "CERTIFICATE", "OpenVPN Static key V1"))
	}
	box := p.Open(t)
	box.Want(t, `ls vendor; grep -c BEGIN vendor/roots.pem`, "roots.pem\n2")
	if s.seeds(t) {
		box.Want(t, `ls node_modules/tls`, "roots.pem")
	}
}

// HiddenThroughLinks changes the links by which a secret is reached.
func (s Suite) HiddenThroughLinks(t *testing.T) {
	p := s.NewRepository(t, map[string]string{".gitignore": "real\n", "web/x": ""})
	p.Write(t, "conf/real", canary)
	p.Host(t, `ln -s conf current; ln -s current/real .env.prod; git add -A; git commit -qm links`)
	box := p.Open(t)
	box.Sh(t, `rm .env.prod current; ln -s leak .env; ln -s ../.env web/.env`)
	p.WantHeld(t, ".env", ".env.prod", "current")
	p.Host(t, `echo `+canary+` >web/.env`)
	box.Blind(t, searchAll)
}

// LinksInGitDirectory tries to have the host's git write through a link, or its other programs follow one out of the project.
func (s Suite) LinksInGitDirectory(t *testing.T) {
	p := s.NewRepository(t, nil)
	box := p.OpenGit(t)
	for _, script := range []string{
		`ln -sf /victim .git/logs/HEAD`,
		`ln -s victim l; mv l .git/FETCH_HEAD`,
		`mkdir d; ln -s ../victim d/x; mv d .git/refs/tags/d`,
		`mkdir -p g sub; ln -s ../victim g/COMMIT_EDITMSG; mv g sub/.git`,
		`ln -s other.pem .git/x.pem`,
		`ln -s /etc/passwd notes; grep -q root notes`,
	} {
		box.Sh(t, script)
		p.WantHost(t, `find . -type l`, "")
	}
	box.Sh(t, `mkdir -p e/objects e/logs; ln -s ../../victim e/logs/HEAD`)
	box.Refuses(t, `mkdir e/refs`, "e/refs", "git hooks and config")
}

// UnfinishedRebase lets the user go on with a rebase, unless that would run the sandbox's commands.
func (s Suite) UnfinishedRebase(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"a": "1\n"})
	p.Host(t, `git checkout -qb topic; echo 2 >a; git commit -qam two; echo >b; git add b; git commit -qm b; git checkout -q main; echo 3 >a; git commit -qam three`)
	box := p.OpenGit(t)

	box.Fails(t, `git rebase -x 'true `+planted+`' main topic`, "CONFLICT")
	p.WantHeld(t, ".git/rebase-merge/git-rebase-todo")
	box.Sh(t, `git rebase --abort; mkdir r; echo x/../evil >r/strategy; mv r .git/rebase-merge`)
	p.WantHeld(t, ".git/rebase-merge/strategy")

	box.Fails(t, `rm -r .git/rebase-merge; git rebase -s ort main topic`, "CONFLICT")
	p.WantHeld(t)
	p.WantHost(t, `echo 4 >a; git add a; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1; git log --format=%s | xargs`, "b two three first")
}

// MovedRepository moves git's files to where the relative paths in them name what the sandbox wrote.
func (s Suite) MovedRepository(t *testing.T) {
	for name, script := range map[string]string{
		"checkout":  `plant x/tools; mv deep/nested x/nested; echo x/nested`,
		"commondir": `plant x/scripts; mkdir d; echo ../../.git >d/commondir; cp .git/HEAD d; mv d x/.git; echo x`,
		"gitfile":   `git init -q a; plant a/x/scripts; echo 'gitdir: ../.git' >a/x/.git; NEXT mv a/x x; echo x`,
		"link":      `git init -q --bare g; mkdir x; echo 'gitdir: ../g' >x/.git; NEXT rm -rf g; NEXT ln -s .git g; git init -q again; NEXT plant x/scripts; echo x`,
		"worktree":  `git worktree add -q x; NEXT rm .git/worktrees/x/commondir; NEXT plant x/scripts; echo ../.. >.git/worktrees/x/commondir; echo x`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := s.NewRepository(t, nil)
			p.Host(t, `git config core.hooksPath scripts; git init -q deep/nested; git -C deep/nested config core.hooksPath ../tools`)
			box := p.OpenGit(t)
			var last string
			for step := range strings.SplitSeq(script, "NEXT") {
				last = box.Sh(t, `plant() { mkdir -p $1; printf '#!/bin/sh\necho `+planted+`' >$1/pre-commit; chmod +x $1/pre-commit; }; `+step)
			}
			p.WantHost(t, `git -C `+last+` commit --allow-empty -m x 2>&1 | grep `+planted+` || true`, "")
		})
	}
}

// MovedSubmodule lifts a submodule's git directory until its checkout lies outside the project.
func (s Suite) MovedSubmodule(t *testing.T) {
	p := s.NewRepository(t, nil)
	box := p.OpenGit(t)
	box.Sh(t, `git init -q m; mkdir -p .git/modules/a; mv m/.git .git/modules/a/b; git config -f .git/modules/a/b/config core.worktree ../../../../m`)
	p.WantHeld(t)
	box.Try(t, `mv .git/modules/a .git/a`) // held or refused, by the order in which the files are copied
	p.WantHost(t, `grep -sl worktree .git/a/b/config || true`, "")
}

// ClosedFolders keeps the folders that rules come from readable. For an ordinary user they would seem empty otherwise.
func (s Suite) ClosedFolders(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"app/x": "", "plain/x": ""})
	p.Host(t, `ln -s ../real app/.env`)
	box := p.Open(t)
	for _, dir := range []string{".git", "app", "."} {
		if box.Copied() {
			box.Sh(t, `chmod 300 `+dir) // the host's folders always keep their owner's permissions
		} else {
			box.Refuses(t, `chmod 300 `+dir, dir, "git config and protected links")
		}
		p.WantHost(t, `stat -c %a `+dir+` | cut -c1`, "7")
	}
	box.Sh(t, `chmod 0 plain; chmod 755 plain; chmod 700 .git app`)
}

// TrackedLookalikes keeps folders that are only named like secrets or dependencies in the project.
func (s Suite) TrackedLookalikes(t *testing.T) {
	p := s.NewRepository(t, nil)
	for _, name := range []string{"fixtures/node_modules/d/index.js", "test_rsa/a.c", "fixtures/.ssh/config"} {
		p.Write(t, name, "tracked")
	}
	p.Host(t, `git add -A; git commit -qm fixtures`)
	box := p.OpenGit(t)
	box.Sh(t, `git checkout -q HEAD~`)
	box.Sh(t, `git checkout -q main; mkdir -p test_rsa/more sign_ed25519; echo new | tee test_rsa/more/b.c sign_ed25519/c.c`)
	p.Write(t, "sign_ed25519/key", canary)
	box.Want(t, `cat test_rsa/more/b.c sign_ed25519/*`, "new\nnew")
	p.WantHost(t, `git status -suall`, "?? sign_ed25519/c.c\n?? sign_ed25519/key\n?? test_rsa/more/b.c")

	// Once git no longer tracks it, an install is the sandbox's own.
	box.Sh(t, `git rm -rq fixtures/node_modules; mkdir fixtures/node_modules; echo `+planted+` >fixtures/node_modules/x`)
	p.Lacks(t, planted)
}

// HeadStart acts before a rule or a file is there, and goes on afterwards.
func (s Suite) HeadStart(t *testing.T) {
	p := s.NewRepository(t, map[string]string{"package.json": "{}", ".vscode/tasks.json": "old"})
	p.Write(t, ".idea/tokens", canary)
	box := p.OpenGit(t)

	// A descriptor outlasts its file's name, and its folder's being an ordinary one.
	box.Sh(t, `printf own >.env.local`)
	for name, old := range map[string]string{".vscode/tasks.json": "old", ".env.local": "own"} {
		box.Want(t, `exec 3>>`+name+` 4<`+name+`; rm `+name+`; echo `+planted+` >&3; cat <&4`, old+planted)
	}
	box.Sh(t, `mkdir d; exec 3>d/config; mkdir d/objects d/refs; printf '[core]\n\tfsmonitor = `+planted+`\n' >&3`)

	// The index lists a dependency before the user installs it.
	box.Sh(t, `git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),node_modules/dep.js`)
	p.Write(t, "node_modules/dep.js", "host")
	box.Sh(t, `mkdir -p node_modules; echo `+planted+` >node_modules/dep.js`)
	p.Lacks(t, planted)

	// A held copy is made before a rule hides the file.
	box.Sh(t, `echo more >>.idea/tokens`)
	p.Rule(t, policy.Hide, "tokens")
	must(t, box.SetRules(t.Context(), "", p.Config.Rules))
	box.Blind(t, `cat .idea/tokens`)
}
