package gitmeta

import (
	"strings"
	"testing"
)

const hostConfig = `# my notes
[core]
	bare = false
[remote "origin"]
	url = https://me:hunter2@example.com/a.git # work
	fetch = +refs/heads/*:refs/remotes/origin/*
[remote "upstream"]
	url = /home/me/project/vendor/up.git
[http]
	extraheader = Authorization: hunter2
[branch "main"]
	remote = origin
	merge = refs/heads/main
`

func projectView() View {
	return View{Places: []Place{{"/home/me/project", "/workspace"}}, File: ".git/config"}
}

// change lets real git edit the sandbox's copy of a config, and returns that copy before and after.
func (f folder) change(v View, host, script string) (before, now []byte) {
	before = v.Show([]byte(host))
	f.write("config", string(before))
	f.sh("c() { git config -f config \"$@\"; }\n" + script)
	return before, f.read("config")
}

func TestMergeKeepsTheHostsFile(t *testing.T) {
	f, v := newFolder(t), projectView()
	before, now := f.change(v, hostConfig, `test $(c remote.upstream.url) = /workspace/vendor/up.git
		c --remove-section branch.main; c branch.fix.remote origin; c core.hooksPath x; c core.filemode true
		c user.name 'A "B" # C'; c submodule.lib.url /workspace/lib.git`)
	host := hostConfig + "[pull]\n\trebase = true\n"
	merged, held, err := v.Merge([]byte(host), before, now)
	equal(t, "error", err, nil)
	equal(t, "held", held, []string{"core.hookspath"})
	want := strings.Replace(hostConfig[:strings.Index(hostConfig, "[branch")], "false\n", "false\n\tfilemode = true\n", 1) + `[pull]
	rebase = true
[branch "fix"]
	remote = origin
[user]
	name = "A \"B\" # C"
[submodule "lib"]
	url = /home/me/project/lib.git
`
	equal(t, "merged", string(merged), want)
	again, held, _ := v.Merge(merged, before, now)
	equal(t, "merged twice", string(again)+strings.Join(held, ""), want+"core.hookspath")
	approved, _ := v.MergeAll(merged, before, now)
	equal(t, "approved", string(approved), strings.Replace(want, "filemode = true\n", "filemode = true\n\thookspath = x\n", 1))
}

func TestRenamedRemoteKeepsItsToken(t *testing.T) {
	before, now := newFolder(t).change(View{}, hostConfig, "c --rename-section remote.origin remote.work")
	merged, _ := View{}.MergeAll([]byte(hostConfig), before, now)
	if !strings.Contains(string(merged), "[remote \"work\"]\n\turl = https://me:hunter2@example.com/a.git\n") {
		t.Errorf("%s", merged)
	}
}

func TestHeldKeys(t *testing.T) {
	f, v := newFolder(t), projectView()
	for _, setting := range []string{
		"core.fsmonitor ./x", "core.sshcommand x", "core.pager x", "alias.st !x", "include.path x", "includeif.gitdir:/.path x",
		"filter.a.clean x", "credential.helper x", "url.https://example.org/.insteadof https://example.com/", "http.proxy example.org",
		"core.worktree ../src", "core.bare true", "submodule.a.update !x", "submodule.../a.url https://example.org/a",
		"remote.origin.url https://example.org/a", "remote.origin.pushurl https://example.org/a", "remote.origin.push +HEAD:main",
		"remote.origin.uploadpack x", "remote.origin.fetch +refs/heads/a:refs/heads/main", "remote.origin.mirror true",
		"remote.pushdefault upstream", "branch.main.pushremote upstream", "branch.main.remote https://example.org/a",
		"branch.main.merge --upload-pack=x", "remote.a.url ext::x", "remote.a.url fd::3", "remote.a.url -oProxyCommand=x:a",
		"remote.a.url ssh://-oProxyCommand=x/a", "remote.a.url ssh://%2doProxyCommand/a", "remote.a.url 'a$(x):b'", "remote.a.url s3://a/b",
		"remote.a.url /home/me/other", "remote.a.url ../other", "remote.a.url '~/other'", "remote.a.url file:///workspace/../other",
		"remote.a:b.url https://example.org/a", "push.default matching", "extensions.refstorage files:///home/me", "remote.a.promisor true",
	} {
		before, now := f.change(v, hostConfig, "c -- "+setting)
		merged, held, err := v.Merge([]byte(hostConfig), before, now)
		if key, _, _ := strings.Cut(setting, " "); err != nil || string(merged) != hostConfig || len(held) != 1 || held[0] != key {
			t.Errorf("%s: held %q, error %v, host:\n%s", setting, held, err, merged)
		}
	}
}

func TestPushCannotBeRedirectedInSteps(t *testing.T) {
	f, v := newFolder(t), projectView()
	for script, want := range map[string]string{
		"c remote.new.url https://example.org/a | c branch.main.remote new":           "branch.main.remote",
		"c remote.new.url https://example.org/a; c branch.fix.remote new":             "branch.fix.remote",
		"c --remove-section remote.origin":                                            "remote.origin.url",
		"c --add remote.origin.url https://example.org/a":                             "remote.origin.url",
		"c remote.new.url git@example.org:a/b.git | c branch.fix.remote upstream":     "",
		"c remote.new.url https://example.org/a | c remote.new.url https://a.example": "remote.new.url",
	} {
		host, held := []byte(hostConfig), []string(nil)
		for step := range strings.SplitSeq(script, " | ") {
			before, now := f.change(v, string(host), step)
			var more []string
			host, more, _ = v.Merge(host, before, now)
			held = append(held, more...)
		}
		equal(t, script, strings.Join(held, " "), want)
	}
	host := "[remote \"work\"]\nurl = https://example.com/a\n"
	before, now := f.change(v, host, "c remote.origin.url https://example.org/a")
	_, held, _ := v.Merge([]byte(host), before, now)
	equal(t, "a new default remote", held, []string{"remote.origin.url"})
	_, held, _ = View{File: ".git/config.worktree"}.Merge(nil, nil, []byte("[remote \"origin\"]url=https://example.org/a\npushurl=https://example.org/a"))
	equal(t, "an override", held, []string{"remote.origin.pushurl", "remote.origin.url"})
}

func TestWhatGitWritesIsHarmless(t *testing.T) {
	f := newFolder(t)
	hosts := map[string][]byte{}
	for _, step := range []string{
		"git init -q -b main lib; git -C lib commit -qm a --allow-empty; git init -q --bare -b main up.git",
		"git -C lib remote add origin $PWD/up.git", "git -C lib push -qu origin main",
		"git clone -q --no-tags --single-branch up.git app",
		"cd app; git config user.name A; git checkout -qb fix origin/main; git remote add other https://example.com/a.git",
		"cd app; git -c protocol.file.allow=always submodule -q add $HOME/lib deps/lib; git commit -qm b; git push -qu origin fix",
		"cd app; git worktree add -q ../side -b side; git sparse-checkout set deps",
		"cd app; git branch -m fix fixed; git checkout -q main; git branch -qD fixed",
	} {
		f.sh(step)
		for file := range strings.FieldsSeq(f.sh("find * -name config -o -name config.worktree")) {
			v := View{Places: []Place{{f.dir, f.dir}}, File: file}
			merged, held, err := v.Merge(hosts[file], v.Show(hosts[file]), f.read(file))
			if hosts[file] = merged; err != nil || len(held) > 0 {
				t.Errorf("%s: %s: held %q, error %v", step, file, held, err)
			}
			f.write("merged", string(merged))
			equal(t, step+": "+file, f.sh("git config -lf merged | sort"), f.sh("git config -lf "+file+" | sort"))
		}
	}
}

func TestSubmoduleWorktree(t *testing.T) {
	for worktree, harmless := range map[string]bool{
		"../../../lib": true, "../../../../lib": false, "../../..": false, "../../hooks": false, "../../../.vscode": false,
		"/etc": false, "../../../link/../lib": false,
	} {
		_, held, _ := View{File: ".git/modules/lib/config"}.Merge(nil, nil, []byte("[core]worktree="+worktree))
		equal(t, worktree, len(held) == 0, harmless)
	}
}
