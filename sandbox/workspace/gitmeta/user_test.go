package gitmeta

import (
	"strings"
	"testing"
)

func (f folder) settings(project string, urls ...string) Settings {
	return UserSettings(Checkout{Root: f.dir + "/" + project, RemoteURLs: urls}, func(name string) (value string) {
		for _, pair := range f.env {
			if rest, ok := strings.CutPrefix(pair, name+"="); ok {
				value = rest
			}
		}
		return value
	})
}

func TestUserSettingsAgreeWithGit(t *testing.T) {
	f := newFolder(t)
	f.sh("for d in work/a Clients/b play/c deep/oss/d; do git init -q $d; done; git -C play/c remote add o https://example.com/acme/c")
	f.write(".config/git/config", "[user]name = Xdg\nemail = xdg@example.com\n[core]autocrlf = input\n")
	f.write(".gitconfig", "\ufeff[user]\r\nname = \"Zoë # Q\"\r\n"+`[include] path = more/all
		[includeIf "gitdir:~/work/"] path = ~/more/work
		[includeIf "gitdir/i:./clients/"] path = more/client
		[includeIf "gitdir:oss/*/.git"] path = more/oss
		[includeIf "hasconfig:remote.*.url:https://example.com/acme/**"] path = more/acme
		[credential] helper = !echo hunter2`)
	f.write("more/all", "[core]excludesFile = ~/ignores\nhooksPath = ~/hooks\n[init]defaultBranch = trunk\n")
	f.write("ignores", "*.swp\n")
	for _, name := range []string{"work", "client", "oss", "acme"} {
		f.write("more/"+name, "[user]email = "+name+"@example.com\n")
	}
	for project, urls := range map[string][]string{"work/a": nil, "Clients/b": nil, "deep/oss/d": nil, "play/c": {"https://example.com/acme/c"}} {
		s := f.settings(project, urls...)
		f.write("rendered", string(s.Config("/ignores")))
		const show = "for k in user.name user.email core.autocrlf init.defaultBranch; do git %s $k; done"
		equal(t, project, f.sh(strings.Replace(show, "%s", "config -f rendered", 1)), f.sh(strings.Replace(show, "%s", "-C "+project+" config", 1)))
		equal(t, "files", []string{string(s.Ignores), strings.Join(s.HooksPaths, " "), f.sh("git config -f rendered core.excludesFile")}, []string{"*.swp\n", f.dir + "/hooks", "/ignores"})
		equal(t, "leaks", containsAny(string(f.read("rendered")), "hunter2 hooks"), false)
	}
}

func TestHooksOfAnotherBranchOrRemote(t *testing.T) {
	f := newFolder(t)
	f.write(".gitconfig", `[user] email = own@example.com
		[includeIf "onbranch:release"] path = release
		[includeIf "hasconfig:remote.*.url:https://example.com/**"] path = acme
		[includeIf "gitdir:/elsewhere/"] path = elsewhere`)
	for _, name := range []string{"release", "acme", "elsewhere"} {
		f.write(name, "[user]email = other@example.com\n[core]hooksPath = "+name+"-hooks\n")
	}
	s := f.settings("p")
	equal(t, "hooks", s.HooksPaths, []string{"release-hooks", "acme-hooks"})
	equal(t, "email", s.Values["user.email"], "own@example.com")
}

func TestIdentityFromVariablesOrNothing(t *testing.T) {
	f := newFolder(t)
	f.write(".gitconfig", "[include]path = .gitconfig\npath = .gitconfig")
	equal(t, "none", f.settings("p").Values, map[string]string{"user.name": "pier", "user.email": "pier@localhost"})
	f.env = append(f.env, "GIT_AUTHOR_NAME=A", "EMAIL=a@example.com")
	equal(t, "variables", f.settings("p").Values, map[string]string{"author.name": "A", "user.name": "A", "user.email": "a@example.com"})
}

func TestProjectCannotChooseTheIgnoreFile(t *testing.T) {
	f := newFolder(t)
	f.write("key", "hunter2")
	f.write("dotfiles/gitconfig", "[user]name = A\n[core]excludesFile = ~/key")
	f.sh("ln -s dotfiles/gitconfig .gitconfig; mkdir -p .config/git; ln -s ../key dotfiles/ignore; ln -s ~/dotfiles/ignore .config/git/ignore")
	s := f.settings("dotfiles")
	equal(t, "settings", []string{s.Values["user.name"], string(s.Ignores), strings.Join(s.InProject, " ")}, []string{"A", "", "gitconfig"})
}
