package gitmeta

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"pier/internal/hostpath"
	"pier/policy/ignore"
)

// Checkout is the repository for which the user's settings are wanted. Conditional includes depend on it.
type Checkout struct {
	Root       string   // the project, absolute
	GitDir     string   // absolute; Root/.git if empty
	RemoteURLs []string // for includeIf "hasconfig:remote.*.url:…"
}

// Settings are those of the user's git settings that the sandbox needs. None is a secret or a command.
type Settings struct {
	// Values holds the identity, line-end settings and default branch, by lower-case key.
	Values map[string]string
	// Ignores is the content of the user's global ignore file.
	Ignores []byte
	// HooksPaths has each value that the global core.hooksPath has or can come to have, absolute or relative to the
	// work tree. They are not for the sandbox's git.
	HooksPaths []string
	// InProject lists the config files that lie in the project, or links there that lead to them, as in a repository
	// of dotfiles. The host's git reads them, so the sandbox's changes to them must be held.
	InProject []string
	// Err is set if a file was past a limit, so that HooksPaths and InProject may lack something.
	Err error
}

const (
	carriedKeys = `user.name user.email author.name author.email committer.name committer.email
		core.autocrlf core.eol core.safecrlf init.defaultbranch`
	maxIncludes = 64
	maxIgnores  = 1 << 20
)

// UserSettings reads the system, XDG and global git config with their includes, and git's variables for an identity.
// A missing file or a bad line adds nothing: the user's own git reports it.
func UserSettings(checkout Checkout, getenv func(string) string) Settings {
	r := userReader{Checkout: checkout, home: getenv("HOME"), Settings: Settings{Values: map[string]string{}}}
	r.GitDir = cmp.Or(r.GitDir, filepath.Join(r.Root, ".git"))
	xdg := filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(r.home, ".config")), "git")
	r.ignoreFile = filepath.Join(xdg, "ignore")
	if slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(getenv("GIT_CONFIG_NOSYSTEM"))) {
		r.read(cmp.Or(getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global := getenv("GIT_CONFIG_GLOBAL"); global != "" {
		r.read(global)
	} else {
		r.read(filepath.Join(xdg, "config"))
		r.read(filepath.Join(r.home, ".gitconfig"))
	}
	for _, key := range []string{"author.name", "author.email", "committer.name", "committer.email"} {
		if value := getenv("GIT_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))); value != "" {
			r.Values[key] = value
		}
	}
	// With no identity, git would refuse the first commit.
	r.Values["user.name"] = cmp.Or(r.Values["user.name"], r.Values["author.name"], "pier")
	r.Values["user.email"] = cmp.Or(r.Values["user.email"], getenv("EMAIL"), r.Values["author.email"], "pier@localhost")
	// The sandbox could point a link in the project at any file of the host.
	if filepath.IsAbs(r.ignoreFile) && len(hostpath.Through(r.Root, r.ignoreFile)) == 0 {
		r.Ignores, _ = ReadFile(hostFiles{}, r.ignoreFile, maxIgnores)
	}
	return r.Settings
}

// Entries returns the settings for the sandbox's git, which will find Ignores in ignoreFile.
func (s Settings) Entries(ignoreFile string) []ConfigEntry {
	// The index records the host's owner and inode of each file. Git would otherwise read them all again.
	entries := []ConfigEntry{{Section: "core", Name: "checkstat", Value: "minimal"}}
	if len(s.Ignores) > 0 {
		entries = append(entries, ConfigEntry{Section: "core", Name: "excludesfile", Value: ignoreFile})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Values)) {
		section, name, _ := strings.Cut(key, ".")
		entries = append(entries, ConfigEntry{Section: section, Name: name, Value: s.Values[key]})
	}
	return entries
}

// Config renders [Settings.Entries] as a config file.
func (s Settings) Config(ignoreFile string) []byte {
	var text []byte
	section := ""
	for _, e := range s.Entries(ignoreFile) {
		if e.Section != section {
			section, text = e.Section, append(text, formatHeader(e.Section)+"\n"...)
		}
		text = append(text, "\t"+formatEntry(e)+"\n"...)
	}
	return text
}

type hostFiles struct{}

func (hostFiles) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

type userReader struct {
	Checkout
	Settings
	home, ignoreFile string
	files            int
}

func (r *userReader) expand(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return r.home + "/" + rest
	}
	return name
}

func (r *userReader) read(file string) {
	if r.files++; r.files > maxIncludes {
		r.Err = fmt.Errorf("your git config includes more than %d files", maxIncludes)
		return
	} else if !filepath.IsAbs(file) {
		return
	}
	inProject := hostpath.Through(r.Root, file)
	r.InProject = append(r.InProject, inProject...)
	data, err := ReadFile(hostFiles{}, file, MaxConfig)
	entries, tooLarge := SkimConfig(data)
	if tooLarge != nil || errors.Is(err, syscall.EFBIG) {
		r.Err = fmt.Errorf("%s: %w", file, errConfigSize)
	}
	for _, e := range entries {
		switch form, condition := e.form(); {
		case slices.Contains(strings.Fields(carriedKeys), form):
			if r.Values[form] = e.Value; e.Bare {
				r.Values[form] = "true"
			}
		case form == "core.hookspath":
			r.HooksPaths = append(r.HooksPaths, r.expand(e.Value))
		case form == "core.excludesfile" && len(inProject) == 0: // no file of the project chooses what enters the sandbox
			r.ignoreFile = r.expand(e.Value)
		case form == "include.path" || form == "includeif.*.path" && r.applies(condition, file):
			chosen := r.ignoreFile
			if r.include(e.Value, file); len(inProject) > 0 {
				r.ignoreFile = chosen
			}
		case form == "includeif.*.path" && !strings.HasPrefix(condition, "gitdir"):
			// The sandbox can change the branch and the remotes, so what this file names is held, though nothing else of it counts.
			values, chosen := maps.Clone(r.Values), r.ignoreFile
			r.include(e.Value, file)
			r.Values, r.ignoreFile = values, chosen
		}
	}
}

func (r *userReader) include(name, from string) {
	if name = r.expand(name); !filepath.IsAbs(name) {
		name = filepath.Dir(from) + "/" + name
	}
	r.read(name)
}

func (r *userReader) applies(condition, file string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if pattern, ok := strings.CutPrefix(condition, "hasconfig:remote.*.url:"); ok {
		return slices.ContainsFunc(r.RemoteURLs, func(url string) bool { return matchesWhole(pattern, url) })
	}
	if kind != "gitdir" && kind != "gitdir/i" {
		return false
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch {
	case strings.HasPrefix(pattern, "~/"):
		pattern = ignore.Literal(hostpath.Real(r.home)) + pattern[1:]
	case strings.HasPrefix(pattern, "./"):
		pattern = ignore.Literal(filepath.Dir(hostpath.Real(file))) + pattern[1:]
	case !strings.HasPrefix(pattern, "/"):
		pattern = "**/" + pattern
	}
	return slices.ContainsFunc([]string{r.GitDir, hostpath.Real(r.GitDir)}, func(dir string) bool {
		if kind == "gitdir/i" {
			return matchesWhole(strings.ToLower(pattern), strings.ToLower(dir))
		}
		return matchesWhole(pattern, dir)
	})
}

func matchesWhole(pattern, name string) bool {
	pattern = "/" + strings.TrimLeft(strings.ReplaceAll(pattern, "//", "/"), "/")
	matched, _ := ignore.ParseFile([]byte(pattern)).Match(name, false)
	return matched
}
