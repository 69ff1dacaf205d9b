package packages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"pier/agent/resource"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/jsonc"
	"pier/internal/rmtree"
	"pier/runner"
)

// A Store is a folder of installed packages. Each source, with its version, has a folder there that is whole or absent.
type Store struct {
	Dir string

	sandbox    runner.Config
	forProject bool
	noScripts  bool
	own        bool // pier itself needs its packages, so the organisation need not list them
	// named is set when the user gave the sources, and not a repository. Only then is a source's host allowed, and their logins used.
	named bool
}

func storeDir(dir home.Dir, name string) string { return dir.Path("packages", "v1", name) }

// UserStore holds the packages of the user's settings.
func UserStore(sandbox runner.Config) Store {
	return Store{Dir: storeDir(sandbox.Home, "user"), sandbox: sandbox, named: true}
}

// TrialStore holds the packages that a command line has named for one run.
func TrialStore(sandbox runner.Config) Store {
	return Store{Dir: storeDir(sandbox.Home, "trial"), sandbox: sandbox, named: true}
}

// ProjectStore holds the packages of the project at root. They are kept outside it, where the sandbox cannot change them.
func ProjectStore(sandbox runner.Config, root string) Store {
	return Store{Dir: storeDir(sandbox.Home, sandbox.Home.ProjectID(root)), sandbox: sandbox, forProject: true}
}

// Named returns the store for sources that the user has just typed.
func (s Store) Named() Store {
	s.named = true
	return s
}

// Own returns a folder whose node_modules has an npm package that pier itself needs, such as "name@1.2.3".
// It installs the package once, and runs none of its scripts.
func Own(ctx context.Context, sandbox runner.Config, spec string) (dir string, err error) {
	source, err := parseNPM(spec)
	if err != nil {
		return "", err
	}
	s := Store{Dir: storeDir(sandbox.Home, "own"), sandbox: sandbox, named: true, noScripts: true, own: true}
	return s.Folder(source), s.Ensure(ctx, source)
}

// Folder holds a package and all that it depends on.
func (s Store) Folder(source Source) string {
	if source.Origin == Local {
		return source.Name
	}
	sum := sha256.Sum256([]byte(source.String()))
	return filepath.Join(s.Dir, fmt.Sprintf("%.60s-%x", path.Base(source.Name), sum[:8]))
}

// Root is the package's own folder.
func (s Store) Root(source Source) string {
	return filepath.Join(s.Folder(source), map[Origin]string{NPM: "node_modules/" + source.Name, Git: "package"}[source.Origin])
}

// Has reports whether a package needs no download.
func (s Store) Has(source Source) bool {
	if source.Origin == Local {
		return true
	}
	_, err := os.Lstat(s.Folder(source))
	return err == nil
}

// Revision returns the version or commit that is installed, or "".
func (s Store) Revision(source Source) string {
	if source.Origin == Git {
		commit, _ := resource.Files{}.Text(filepath.Join(s.Folder(source), "commit"))
		return fmt.Sprintf("%.12s", strings.TrimSpace(commit))
	}
	var manifest struct{ Version string }
	if source.Origin == NPM {
		_ = jsonc.ReadFile(filepath.Join(s.Root(source), "package.json"), &manifest) // it then has no version
	}
	return manifest.Version
}

// Ensure installs a package unless the store has it.
func (s Store) Ensure(ctx context.Context, source Source) error {
	if s.Has(source) {
		return nil
	}
	return s.locked(ctx, func() error {
		if s.Has(source) {
			return nil
		}
		return s.fetch(ctx, source)
	})
}

// Update installs the latest that a source allows. After a failure, the store has what it had.
func (s Store) Update(ctx context.Context, source Source) error {
	if source.Fixed() {
		return s.Ensure(ctx, source)
	}
	return s.locked(ctx, func() error { return s.fetch(ctx, source) })
}

// Remove deletes what was downloaded for a package.
func (s Store) Remove(ctx context.Context, source Source) error {
	if source.Origin == Local || !s.Has(source) {
		return nil
	}
	return s.locked(ctx, func() error { return os.Rename(s.Folder(source), filepath.Join(s.spare(), "old")) })
}

// spare is where a package is on its way in or out. No sandbox has it mounted.
func (s Store) spare() string { return s.Dir + ".spare" }

func (s Store) locked(ctx context.Context, change func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	unlock, err := hostfile.Lock(ctx, s.Dir+".lock", nil)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cmp.Or(rmtree.Remove(s.spare()), os.Mkdir(s.spare(), 0o700)); err != nil {
		return err
	}
	return errors.Join(change(), rmtree.Remove(s.spare()))
}

func (s Store) fetch(ctx context.Context, source Source) error {
	if !s.own {
		if err := s.Permit(source); err != nil {
			return err
		}
	}
	fresh, folder := filepath.Join(s.spare(), "new"), s.Folder(source)
	download := s.plan(source)
	download.Take = func(archive io.Reader) error { return unpack(archive, fresh) }
	if err := s.sandbox.Download(ctx, download); err != nil {
		return fmt.Errorf("%s was not installed: %w", source, err)
	}
	if err := os.Rename(folder, filepath.Join(s.spare(), "old")); err != nil && !resource.Missing(err) {
		return err
	}
	return os.Rename(fresh, folder)
}

// plan keeps credentials and install scripts apart: all is fetched before any script runs.
func (s Store) plan(source Source) runner.Download {
	d := runner.Download{Title: source.String(), Needs: []string{"npm"}, ForExtensions: !s.noScripts, ForProject: s.forProject}
	// Pi's own packages, which are every extension's peers, come from the extension host.
	install := []string{"npm", "install", "--ignore-scripts", "--omit=dev", "--legacy-peer-deps", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"}
	fetch := runner.DownloadStep{Allow: []string{"@npm", "@github"}, NPMLogins: s.named}
	build := runner.DownloadStep{Allow: []string{"@npm"}}
	if source.Origin == NPM {
		fetch.Argv = append(install, "--prefix=.", "--", source.Name+"@"+cmp.Or(source.Version, "latest"))
		build.Argv = []string{"npm", "rebuild", "--loglevel=error"}
	} else {
		const clone = `rm -rf package; git clone -q -- "$0" package; cd package; [ -z "$1" ] || git checkout -q "$1" --; git rev-parse HEAD >../commit
			[ -e package.json ] || echo {} >package.json`
		step := runner.DownloadStep{Argv: []string{"env", "GIT_TERMINAL_PROMPT=0", "sh", "-ec", clone, source.repository, source.Version}, Allow: []string{"@github"}}
		if s.named {
			step.Allow = []string{source.host}
			step.GitLogin, _, _ = strings.Cut(source.host, ":")
		}
		d.Needs, d.Steps = append(d.Needs, "git"), append(d.Steps, step)
		fetch.Dir, fetch.Argv = "package", install
		build.Dir, build.Argv = "package", []string{"sh", "-ec", "npm rebuild --loglevel=error; npm run --if-present --silent prepare"}
	}
	if d.Steps = append(d.Steps, fetch); !s.noScripts {
		d.Steps = append(d.Steps, build)
	}
	return d
}
