package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/config"
	"pier/agent/extension"
	"pier/agent/packages"
	"pier/agent/prompt"
	"pier/agent/resource"
	"pier/agent/skill"
	"pier/internal/hostpath"
	"pier/runner/approve"
)

const codemodeTool = "codemode"

// find returns the extensions that are to run, or nil. It reads none of them.
func (x *Extensions) find() (*extensionSet, error) {
	s, c := x.s, x.s.config.Resources
	set := &extensionSet{ready: make(chan struct{})}
	var project []resource.Source
	if s.trusted {
		project = resource.Sources(resource.ScopeProject, s.projectConfig(), s.settings.Project.Extensions, s.projectConfig("extensions"))
	}
	user := resource.Sources(resource.ScopeUser, s.home.Path(), s.settings.User.Extensions, s.home.Path("extensions"))
	builtin := func(name string) bool { return strings.HasPrefix(filepath.Base(name), "builtin:") }
	for _, source := range s.sources(c.Extensions, !c.NoExtensions, project, user) {
		if builtin(source.Path) {
			continue
		}
		if _, inside := s.files.InProject(source.Path); source.Scope == resource.ScopeProject && !inside {
			s.notice(fmt.Sprintf("the project's settings name the extension %s, which is outside the project and is not used", source.Path))
			continue
		}
		found := packages.Finder{Files: s.files, Notice: s.notice}.In(source.Path, packages.Extensions)
		if missing := fmt.Errorf("there is no extension at %s", source.Path); found == nil && source.Scope == resource.ScopeRun {
			return nil, missing
		} else if found == nil && source.Named && s.absent(source.Path) {
			set.missing = errors.Join(set.missing, fmt.Errorf("%w, which the settings name", missing))
		} else if found == nil && source.Named {
			s.notice(missing.Error())
		}
		for _, path := range slices.DeleteFunc(found, source.Skips) {
			found := s.extensionAt(path, source.Path, source.Scope)
			if permitted, err := s.permitExtension(found.Path, source.Scope); err != nil {
				return nil, err
			} else if permitted {
				set.add(found)
			}
		}
	}
	for _, named := range c.Packages {
		source, err := packages.Parse(named, s.cwd)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(s.Packages(), func(p packages.Package) bool { return p.Scope == resource.ScopeRun && p.Source.Same(source) }) {
			return nil, fmt.Errorf("%w: -e names %s, which cannot be used", ErrExtensions, source)
		}
	}
	for _, p := range s.Packages() {
		if !c.NoExtensions || p.Scope == resource.ScopeRun {
			found, err := s.extensionsOf(p)
			if err != nil {
				return nil, err
			}
			set.add(found...)
		}
	}
	if !c.NoExtensions {
		set.missing, set.displaced = errors.Join(set.missing, s.missingPackages()), s.displacedBy(set.sources)
	}
	tool := Tool{Name: codemodeTool, Source: extensionSource, Dormant: true}
	set.codemode = s.permits(tool) && s.startsActive(s.settings, tool) && (!c.NoExtensions || slices.Contains(c.Extensions, "builtin:"+codemodeTool))
	if len(set.sources) == 0 && !set.codemode && set.missing == nil && set.displaced.packages == nil {
		return nil, nil
	}
	return set, nil
}

func (set *extensionSet) add(sources ...extension.Source) {
	for _, source := range sources {
		if !slices.ContainsFunc(set.sources, func(other extension.Source) bool { return other.Path == source.Path }) {
			set.sources = append(set.sources, source)
		}
	}
}

// extensionsOf returns those of a package that are on, and that the organisation allows.
func (s *Session) extensionsOf(p packages.Package) (sources []extension.Source, _ error) {
	for _, path := range p.Enabled(packages.Extensions) {
		found, name := extension.Source{Path: path, Folder: p.Folder(), Scope: p.Scope, Installed: true}, p.Source.Listed()
		if p.Source.Origin == packages.Local {
			found = s.extensionAt(path, p.Folder(), p.Scope)
			name = found.Path
		}
		if permitted, err := s.permitExtension(name, p.Scope); err != nil {
			return nil, err
		} else if permitted {
			sources = append(sources, found)
		}
	}
	return sources, nil
}

// extensionAt says which files go with an entry point that was found under a file or folder.
func (s *Session) extensionAt(path, under string, scope resource.Scope) extension.Source {
	_, inProject := s.files.InProject(path)
	if !inProject {
		// The user's own links are followed, as far as the extension that they lead to.
		real := hostpath.Real(path)
		if under = hostpath.Real(under); !strings.HasPrefix(real, under+"/") {
			under = real
		}
		path = real
	}
	if name := filepath.Base(path); under == path && (name == "index.ts" || name == "index.js") {
		under = filepath.Dir(path)
	}
	if _, inside := s.files.InProject(under); !inside && !s.mountable(under) {
		under = path // its folder holds the user's keys, or the unfiltered project
	}
	return extension.Source{Path: path, Folder: under, Scope: scope}
}

// stage copies the set's code, but for the project's unless the user trusts that as it is now.
func (x *Extensions) stage(ctx context.Context, set *extensionSet, starting bool) error {
	s := x.s
	data := map[string]string{".": s.home.Path("extension-data"), "agents": s.home.Path("agents")}
	plan, err := extension.Survey(s.files, set.sources, data)
	if err != nil {
		return err
	}
	if digest := set.displaced.addTo(plan.Project); digest != "" && s.config.Resources.Trust != config.Trusted {
		var files []string
		others := slices.DeleteFunc(slices.Clone(set.sources), func(source extension.Source) bool {
			if source.Scope == resource.ScopeProject {
				files = append(files, strings.TrimPrefix(source.Path, s.cwd+"/"))
			}
			return source.Scope == resource.ScopeProject
		})
		for _, name := range set.displaced.packages {
			files = append(files, "(its settings turn off or replace extensions of your package "+name+")")
		}
		trusted, err := s.runner.TrustExtensions(ctx, digest, strings.Join(files, "\n"), starting && s.trustAnswer == config.Trusted)
		if err != nil && !errors.Is(err, approve.ErrNobody) {
			return err
		}
		if !trusted {
			s.notice("the project's extensions are new or have changed, and are not used until you trust them (-a, or answer in a terminal)")
			if plan, err = extension.Survey(s.files, append(others, set.displaced.sources...), data); cmp.Or(err, set.displaced.missing) != nil {
				return cmp.Or(err, set.displaced.missing)
			}
		}
	}
	staged, err := plan.Stage(s.home.Project(s.files.Root, "extensions"))
	set.staged.Store(staged)
	return err
}

// addedResources are the skills and templates that extensions have pointed to.
type addedResources struct {
	skills    []skill.Skill
	templates []prompt.Template
}

func (x *Extensions) added() addedResources {
	if set := x.current.Load(); set != nil && set.added.Load() != nil {
		return *set.added.Load()
	}
	return addedResources{}
}

func (x *Extensions) discoverResources(ctx context.Context, set *extensionSet, reason string) {
	s := x.s
	type paths []struct{ Path string }
	var found struct{ SkillPaths, PromptPaths paths }
	if !x.askHost(ctx, x.host.Load(), event{"type": "resources_discover", "cwd": s.runner.Dir(), "reason": reason}, &found) {
		return
	}
	// They are read from pier's own copy, in which a name cannot lead to anything else of the host's.
	sources := func(list paths) (sources []resource.Source) {
		for _, named := range list[:min(len(list), 100)] {
			if path, ok := set.staged.Load().OnHost(named.Path); ok {
				sources = append(sources, resource.Source{Path: path, Scope: resource.ScopeRun, Named: true})
			} else if rel, inside := hostpath.Within(s.inSandbox(s.files.Root), filepath.Clean(named.Path)); inside {
				sources = append(sources, resource.Source{Path: filepath.Join(s.files.Root, rel), Scope: resource.ScopeRun, Named: true})
			}
		}
		return sources
	}
	skills := skill.Load(s.files, skill.Find(s.files, sources(found.SkillPaths), s.notice), s.notice)
	for i := range skills {
		if skills[i].Location = s.inSandbox(skills[i].Path); skills[i].Location == skills[i].Path {
			skills[i].Location, skills[i].Manual = filepath.Base(skills[i].Path), true // the model could not read it
		}
	}
	set.added.Store(&addedResources{skills, prompt.Templates(s.files, sources(found.PromptPaths), s.notice)})
}
