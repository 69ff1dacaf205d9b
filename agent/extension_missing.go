package agent

import (
	"errors"
	"fmt"
	"slices"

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
			if off := len(entry.Extensions) == 0 && (entry.Extensions != nil || entry.Delta()); off || unreadable == nil && !s.lacks(source, list.Scope) {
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
