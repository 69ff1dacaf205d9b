package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"pier/agent/config"
	"pier/agent/packages"
	"pier/agent/resource"
	"pier/internal/bounded"
	"pier/internal/hostpath"
	"pier/sandbox"
)

// packagesDir is where the sandbox has the packages that bring skills.
const packagesDir = "/packages"

// Packages returns the packages in use, the command line's first, then the project's and the user's.
func (s *Session) Packages() []packages.Package { return s.packages }

// loadPackages installs those that are missing. One that fails is reported and left out, until the next start or reload.
func (s *Session) loadPackages(trusted bool, notice func(string)) {
	c := s.config
	if s.packages = nil; len(c.Resources.Packages)+len(s.settings.User.Packages)+len(s.settings.Project.Packages) == 0 {
		return
	}
	downloads := s.runnerConfig(c)
	downloads.Progress = cmp.Or(c.Installing, s.stderr)
	downloads.Asker = nil // a front end cannot ask before the session is made
	lists := []packages.List{{Scope: resource.ScopeRun, Base: s.cwd, Store: packages.TrialStore(downloads)}}
	for _, source := range c.Resources.Packages {
		lists[0].Entries = append(lists[0].Entries, config.Package{Source: source})
	}
	if trusted {
		lists = append(lists, packages.List{Scope: resource.ScopeProject, Base: s.projectConfig(), Store: packages.ProjectStore(downloads, s.files.Root), Entries: s.settings.Project.Packages})
	}
	lists = append(lists, packages.List{Scope: resource.ScopeUser, Base: s.home.Path(), Store: packages.UserStore(downloads), Entries: s.settings.User.Packages})
	if s.installs == nil {
		s.installs = map[string]error{}
	}
	s.packages = packages.Finder{Files: s.files, Notice: notice}.Load(cmp.Or(c.Starting, context.Background()), s.install, lists...)
}

func (s *Session) install(ctx context.Context, p packages.Package) error {
	if err := p.Store.Permit(p.Source); err != nil {
		return err
	}
	err, tried := s.installs[p.Folder()]
	switch {
	case tried:
	case s.config.Resources.Offline:
		err = fmt.Errorf("%s is not installed, and pier is offline", p.Source)
	case p.Scope == resource.ScopeRun:
		err = p.Store.Update(ctx, p.Source) // no command would update it
	default:
		err = p.Store.Ensure(ctx, p.Source)
	}
	if s.installs[p.Folder()] = err; p.Store.Has(p.Source) {
		return nil
	}
	return err
}

// packageSources returns the packages' files of one kind.
func (s *Session) packageSources(kind packages.Kind) (sources []resource.Source) {
	for _, p := range s.packages {
		for _, file := range p.Enabled(kind) {
			sources = append(sources, resource.Source{Path: file, Scope: p.Scope, Named: true})
		}
	}
	return sources
}

// packageMounts shows the sandbox each package that has a skill, whole, since a skill's scripts may use the rest.
func (s *Session) packageMounts() (mounts []sandbox.Mount) {
	s.loadPackages(false, func(string) {}) // loading the resources looks again, and reports any trouble
	for _, p := range s.packages {
		mount := sandbox.Mount{Host: p.Store.Dir, At: path.Join(packagesDir, filepath.Base(p.Store.Dir))}
		if p.Source.Origin == packages.Local {
			mount = sandbox.Mount{Host: p.Root(), At: path.Join(packagesDir, fmt.Sprint(len(mounts), "-", filepath.Base(p.Root()))), Hold: true}
		}
		if mount.Host = hostpath.Real(mount.Host); p.Enabled(packages.Skills) != nil && s.mountable(mount.Host) && locate(mounts, mount.Host) == "" {
			mounts = append(mounts, mount)
		}
	}
	// A project's packages are installed only once it is trusted, when the sandbox has its mounts already.
	if s.projectMentionsPackages() {
		if store := packages.ProjectStore(s.runnerConfig(s.config), s.files.Root); os.MkdirAll(store.Dir, 0o700) == nil {
			mounts = append(mounts, sandbox.Mount{Host: hostpath.Real(store.Dir), At: path.Join(packagesDir, "project")})
		}
	}
	return mounts
}

// projectMentionsPackages reads past the policy, which is not loaded yet. All that it decides is whether to mount a folder of pier's.
func (s *Session) projectMentionsPackages() bool {
	root, err := os.OpenRoot(s.cwd)
	if err != nil {
		return false
	}
	defer root.Close()
	file, err := root.OpenFile(".pi/settings.json", bounded.Flags, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	data, _ := bounded.Read(file, resource.MaxText) // loading the settings reports it
	return strings.Contains(resource.Decode(data), `"packages"`)
}
