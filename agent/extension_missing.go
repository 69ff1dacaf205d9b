package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"pier/agent/config"
	"pier/agent/extension"
	"pier/agent/packages"
	"pier/agent/resource"
	"pier/policy"
)

// missingPackages names the packages that should have brought extensions and are not there.
// Until one is installed, nobody can tell whether it holds a guard.
func (s *Session) missingPackages() (err error) {
	lists := []packages.List{{Scope: resource.ScopeUser, Base: s.home.Path(), Entries: s.settings.User.Packages}}
	if s.trusted {
		lists = append(lists, packages.List{Scope: resource.ScopeProject, Base: s.projectConfig(), Entries: s.settings.Project.Packages})
	}
	for _, list := range lists {
		for _, entry := range list.Entries {
			source, unreadable := packages.Parse(entry.Source, list.Base)
			if bringsNoExtensions(entry) || unreadable == nil && !s.lacks(source, list.Scope) {
				continue
			}
			err = errors.Join(err, fmt.Errorf(`the package %s is missing, and may hold a guard: mend or remove its entry, or give that "extensions": []`, entry.Source))
		}
	}
	return err
}

// lacks leaves out the packages that a rule keeps from being used.
func (s *Session) lacks(source packages.Source, scope resource.Scope) bool {
	rules := s.runner.Policy()
	if rules.Permit(policy.Packages, source.Listed()) != nil || rules.Permit(policy.Extensions, source.Listed()) != nil {
		return false
	}
	if source.Origin == packages.Local {
		_, inside := s.files.InProject(source.Name)
		return (inside || scope != resource.ScopeProject) && s.absent(source.Name)
	}
	return !slices.ContainsFunc(s.Packages(), func(p packages.Package) bool { return p.Source.Same(source) })
}

func (s *Session) absent(path string) bool {
	_, notFolder := s.files.List(path)
	_, notFile := s.files.Read(path, 0)
	return resource.Missing(notFolder) && resource.Missing(notFile)
}

// displaced is what a project's settings take away from the user's own packages. It may be a guard, so that needs the
// same yes as the project's code, and without one it is loaded after all.
type displaced struct {
	packages []string
	sources  []extension.Source
	missing  error // the user's own copy was never installed
}

func (s *Session) displacedBy(loading []extension.Source) (d displaced) {
	if len(s.settings.Project.Packages) == 0 {
		return d
	}
	finder := packages.Finder{Files: s.files, Notice: func(string) {}} // loading the packages has said it all
	projects := finder.Parse(packages.List{Base: s.projectConfig(), Entries: s.settings.Project.Packages})
	own := packages.List{Scope: resource.ScopeUser, Base: s.home.Path(), Store: packages.UserStore(s.runnerConfig(s.config)), Entries: s.settings.User.Packages}
	contested := func(_ context.Context, p packages.Package) error {
		same := func(other packages.Package) bool { return other.Source.Same(p.Source) }
		forRun := func(other packages.Package) bool { return same(other) && other.Scope == resource.ScopeRun }
		if !slices.ContainsFunc(projects, same) || slices.ContainsFunc(s.Packages(), forRun) || bringsNoExtensions(p.Entry) || p.Store.Permit(p.Source) != nil {
			return errors.ErrUnsupported
		}
		if !p.Store.Has(p.Source) {
			d.packages = append(d.packages, p.Source.String())
			d.missing = errors.Join(d.missing, fmt.Errorf("the project's settings replace your package %s, which may hold a guard: allow that with -a, or run `pier update`", p.Source))
			return d.missing
		}
		return nil
	}
	for _, p := range finder.Load(context.Background(), contested, own) {
		sources, _ := s.extensionsOf(p) // only a package of the command line's can fail
		if sources = slices.DeleteFunc(sources, func(source extension.Source) bool { return slices.Contains(loading, source) }); len(sources) > 0 {
			d.packages, d.sources = append(d.packages, p.Source.String()), append(d.sources, sources...)
		}
	}
	return d
}

// addTo makes it part of the digest that the user trusts.
func (d displaced) addTo(digest string) string {
	if d.packages == nil {
		return digest
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, digest, d.packages, d.sources)))
}

func bringsNoExtensions(entry config.Package) bool {
	return len(entry.Extensions) == 0 && (entry.Extensions != nil || entry.Delta())
}
