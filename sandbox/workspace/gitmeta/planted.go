package gitmeta

import (
	"path"
	"slices"
	"strings"
)

// Targets are the places that a config makes git read or run. Whoever can write there can run code as the user.
// Paths are as written, and may be absolute or start with "~".
type Targets struct {
	// HooksPaths are folders of hooks, relative to the work tree (in a bare repository, to the git directory).
	HooksPaths []string
	// Includes are more config files, relative to this one's folder, whatever their conditions.
	Includes []string
	// Programs are the words that look like files in the commands that git runs by itself, relative to the work tree.
	Programs []string
	// Worktree is core.worktree, relative to the git directory. A link on the way to it would move the checkout.
	Worktree string
}

const commandKeys = `core.fsmonitor core.sshcommand core.editor core.pager core.askpass core.gitproxy core.alternaterefscommand
	sequence.editor interactive.difffilter filter.*.clean filter.*.smudge filter.*.process diff.external diff.*.textconv
	diff.*.command merge.*.driver difftool.*.cmd mergetool.*.cmd credential.helper credential.*.helper gpg.program
	gpg.*.program gpg.*.defaultkeycommand hook.*.command remote.*.uploadpack remote.*.receivepack submodule.*.update
	trailer.*.cmd trailer.*.command gc.recentobjectshook lfs.*.path lfs.*.clean lfs.*.smudge
	difftool.*.path mergetool.*.path browser.*.cmd browser.*.path man.*.cmd man.*.path guitool.*.cmd tar.*.command imap.tunnel
	sendemail.sendmailcmd sendemail.smtpserver sendemail.tocmd sendemail.cccmd sendemail.headercmd`

// Planted finds the targets of a config. It follows no includes.
func Planted(config []byte) (Targets, error) {
	entries, err := SkimConfig(config)
	commands := strings.Fields(commandKeys)
	var t Targets
	for _, e := range entries {
		e.Value = strings.TrimPrefix(e.Value, ":(optional)") // it marks a path that may be missing
		switch form, _ := e.form(); {
		case e.Value == "":
		case form == "core.hookspath":
			t.HooksPaths = append(t.HooksPaths, e.Value)
		case form == "include.path" || form == "includeif.*.path":
			t.Includes = append(t.Includes, e.Value)
		case form == "core.worktree":
			t.Worktree = e.Value
		case e.Section == "pager" || slices.Contains(commands, form):
			t.Programs = append(t.Programs, filesIn(e.Value)...)
		}
	}
	return t, err
}

// filesIn finds the program and its script alike, as in "python3 'my tools/clean.py' %f".
func filesIn(command string) (files []string) {
	command = strings.NewReplacer("$(git rev-parse --show-toplevel)", ".", "`git rev-parse --show-toplevel`", ".",
		"${PWD}", ".", "$PWD", ".").Replace(strings.TrimPrefix(command, "!"))
	var quote rune
	words := strings.FieldsFunc(command, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return quote == 0 && strings.ContainsRune(" \t\n;&|<>()=`", r)
	})
	// Quoted text may be one name with spaces, or a script for sh -c.
	for _, word := range words {
		word = strings.NewReplacer(`"`, "", "'", "").Replace(word)
		candidates := []string{word}
		if parts := strings.Fields(word); len(parts) > 1 {
			candidates = append(candidates, parts...)
		}
		for _, file := range candidates {
			if strings.ContainsAny(file, "/.") && !strings.ContainsAny(file, "$%") && file[0] != '-' && strings.Trim(file, "./") != "" {
				files = append(files, path.Clean(file))
			}
		}
	}
	return files
}
