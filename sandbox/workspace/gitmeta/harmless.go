package gitmeta

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// plainKeys run no program, name no file and send nothing anywhere, whatever their value.
const plainKeys = ` core.repositoryformatversion core.filemode core.logallrefupdates core.ignorecase core.precomposeunicode
	core.symlinks core.autocrlf core.eol core.safecrlf core.sparsecheckout core.sparsecheckoutcone core.quotepath core.abbrev
	core.untrackedcache core.whitespace core.compression core.longpaths core.commentchar core.preloadindex core.commitgraph
	extensions.worktreeconfig extensions.objectformat extensions.relativeworktrees
	index.sparse index.version init.defaultbranch user.name user.email author.name author.email committer.name committer.email
	branch.*.merge branch.*.rebase branch.*.description branch.*.gh-merge-base branch.autosetupmerge branch.autosetuprebase branch.sort
	remote.*.tagopt remote.*.prune remote.*.gh-resolved remote.*.followremotehead
	submodule.active submodule.*.active submodule.*.branch submodule.*.ignore submodule.*.shallow
	pull.rebase pull.ff merge.ff merge.conflictstyle fetch.prune push.autosetupremote rerere.enabled rerere.autoupdate
	rebase.autosquash rebase.autostash rebase.updaterefs diff.algorithm diff.renames diff.colormoved tag.sort log.date
	commit.verbose color.ui gc.auto maintenance.auto lfs.repositoryformatversion lfs.*.access lfs.*.locksverify `

// sandboxRemote is the comment on the URL of a remote that the sandbox added beside the user's own.
// It is how a later merge knows not to let a branch push there.
const sandboxRemote = "# added from pier's sandbox"

// A judge tells which of the sandbox's changes can reach the host's config unseen.
type judge struct {
	View
	plain map[string]bool
	fresh bool // the host has no such config yet
	// remotes holds those that have a URL on the host, and whether each is the user's own.
	remotes map[string]bool
	hasOwn  bool
	// named holds what the host's config pushes to or pulls from: remotes, but also URLs.
	named map[string]bool
}

func (v View) newJudge(host *config) *judge {
	j := &judge{View: v, fresh: len(host.settings) == 0, plain: map[string]bool{}, remotes: map[string]bool{}, named: map[string]bool{}}
	for key := range strings.FieldsSeq(plainKeys) {
		j.plain[key] = true
	}
	for _, s := range host.settings {
		switch form, name := s.form(); form {
		case "remote.*.url", "remote.*.pushurl":
			own := s.comment != sandboxRemote
			j.remotes[name], j.hasOwn = own, j.hasOwn || own
		case "branch.*.remote", "branch.*.pushremote", "remote.pushdefault":
			j.named[s.Value] = true
		}
	}
	return j
}

// harmless reports whether a key may get these values in place of those that it has.
func (j *judge) harmless(key ConfigEntry, values []ConfigEntry) bool {
	form, name := key.form()
	all := func(ok func(string) bool) bool {
		return !slices.ContainsFunc(values, func(e ConfigEntry) bool { return !ok(e.Value) })
	}
	oneOf := func(words ...string) bool {
		return all(func(value string) bool { return slices.Contains(words, strings.ToLower(value)) })
	}
	printable := func(text string) bool {
		return !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && (r != '\n' || key.Name != "description") })
	}
	notOption := func(value string) bool { return !strings.HasPrefix(value, "-") }
	if !printable(name) || !all(printable) || key.Name != "tagopt" && key.Name != "description" && !all(notOption) {
		return false
	}
	section, _, _ := strings.Cut(form, ".")
	if name != "" && (section == "remote" || section == "submodule") && !plainName(name) {
		return false
	}
	// A config.worktree overrides the main config, whose remotes cannot be seen from here.
	if j.File != "" && path.Base(j.File) != "config" && (section == "remote" || section == "branch" || key.Name == "gpgsign") {
		return false
	}
	switch form {
	case "remote.*.url":
		// Removal is no less a change: the remote could then be added again with another URL.
		_, exists := j.remotes[name]
		takesOver := j.named[name] || name == "origin" && j.hasOwn
		return !exists && !takesOver && len(values) == 1 && j.plainURL(values[0].Value)
	case "remote.*.pushurl":
		return j.fresh && all(j.plainURL)
	case "branch.*.remote":
		return all(func(remote string) bool { return remote == "." || j.remotes[remote] })
	case "branch.*.pushremote", "remote.pushdefault":
		return j.fresh && all(func(remote string) bool { return j.remotes[remote] })
	case "remote.*.promisor", "remote.*.partialclonefilter":
		// Git fetches from such a remote unasked, whenever it misses an object.
		return j.remotes[name] || len(values) == 0
	case "extensions.refstorage":
		// The value can go on with a path, at which the host's git would then write its refs.
		return oneOf("files", "reftable")
	case "remote.*.fetch":
		return all(tracksOnly)
	case "submodule.*.url":
		return all(j.plainURL)
	case "submodule.*.update":
		return oneOf("checkout", "rebase", "merge", "none")
	case "core.worktree":
		return all(j.submoduleFolder)
	case "core.bare":
		// A checkout that turns bare looks for a relative core.hooksPath in another place.
		return oneOf("false") || !strings.Contains("/"+strings.ToLower(j.File), "/.git/")
	case "core.fsmonitor", "commit.gpgsign", "tag.gpgsign":
		return len(values) > 0 && oneOf("false") && (form == "core.fsmonitor" || j.fresh)
	case "push.default":
		return oneOf("simple", "current", "nothing")
	}
	return j.plain[form] || section == "advice"
}

// addRemote notes a new remote, and returns the comment for its URL.
func (j *judge) addRemote(name string) string {
	if j.remotes[name] = !j.hasOwn; j.hasOwn {
		return sandboxRemote
	}
	return ""
}

// plainName rejects names that git could take for a URL, an option or a way out of a folder.
func plainName(name string) bool {
	return filepath.IsLocal(name) && !strings.Contains(name, "..") && !strings.ContainsAny(name, `:\`) && name[0] != '-' && name != "."
}

// plainURL accepts git's own network transports, and folders that give the host's git no way into the user's other repositories.
func (j *judge) plainURL(url string) bool {
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		scheme, rest = "file", url
		if before, _, found := strings.Cut(url, ":"); found && !strings.Contains(before, "/") {
			scheme = "ssh"
		}
	}
	switch scheme {
	case "https", "http", "ssh", "git":
		// ssh takes a leading "-" for an option, and may put the host and user in a ProxyCommand.
		authority, _, _ := strings.Cut(rest, "/")
		return authority != "" && authority[0] != '-' && !containsAny(authority, "@- :- [-") && (hasScheme || !strings.Contains(url, "::")) &&
			!strings.ContainsFunc(authority, func(r rune) bool {
				return r > '~' || !isNameByte(byte(r)) && !strings.ContainsRune("._@:[]~", r) && (r != '%' || scheme != "https")
			})
	case "file":
		_, seen := j.mapPath(rest, fromSandbox)
		return !strings.Contains(rest, "%") && (seen || inside("/tmp", path.Clean(rest)) || filepath.IsLocal(rest) && !hasScheme && rest[0] != '~')
	}
	return false
}

// tracksOnly reports whether a fetch refspec leaves the user's own branches alone.
func tracksOnly(refspec string) bool {
	_, destination, stores := strings.Cut(refspec, ":")
	return !stores || strings.HasPrefix(destination, "refs/remotes/") || strings.HasPrefix(destination, "refs/tags/")
}

// submoduleFolder accepts a submodule's checkout in the project. A work tree anywhere else would have the host's next
// checkout write the sandbox's files there, and so would one in a folder such as .git or .vscode.
func (j *judge) submoduleFolder(worktree string) bool {
	folder := path.Join(path.Dir(j.File), worktree)
	return strings.Contains(j.File, "/modules/") && worktree == path.Clean(worktree) && !path.IsAbs(worktree) && !strings.Contains("/"+folder, "/.")
}
