package agent

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/packages"
	"pier/agent/prompt"
	"pier/agent/resource"
	"pier/agent/skill"
	"pier/runner"
	"pier/sandbox"
)

// Skills returns the skills that "/skill:name" can load.
func (s *Session) Skills() []skill.Skill {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(slices.Clip(s.skills), s.extensions.added().skills...)
}

// Templates returns the prompt templates that "/name" can stand for.
func (s *Session) Templates() []prompt.Template {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(slices.Clip(s.templates), s.extensions.added().templates...)
}

func (s *Session) projectConfig(elem ...string) string {
	return filepath.Join(append([]string{s.cwd, ".pi"}, elem...)...)
}

// projectSkillDirs lists the .agents/skills of each folder from the working directory up to the project's root.
func (s *Session) projectSkillDirs() []string {
	var dirs []string
	for dir := s.cwd; len(dir) >= len(s.files.Root) && dir != "/"; dir = filepath.Dir(dir) {
		dirs = append(dirs, filepath.Join(dir, ".agents", "skills"))
	}
	return dirs
}

// sources orders places to look, so that the command line wins over the project, and the project over the user.
func (s *Session) sources(named []string, discover bool, found ...[]resource.Source) []resource.Source {
	var sources []resource.Source
	for _, path := range named {
		sources = append(sources, resource.Source{Path: resource.Abs(s.cwd, path), Scope: resource.ScopeRun, Named: true})
	}
	if discover {
		sources = append(sources, slices.Concat(found...)...)
	}
	return sources
}

func (s *Session) skillSources(c Resources, trusted bool) []resource.Source {
	var project []resource.Source
	if trusted {
		usual := append([]string{s.projectConfig("skills")}, s.projectSkillDirs()...)
		project = resource.Sources(resource.ScopeProject, s.projectConfig(), s.settings.Project.Skills, usual...)
	}
	user := resource.Sources(resource.ScopeUser, s.home.Path(), s.settings.User.Skills, s.home.Path("skills"), sharedSkills())
	return s.sources(c.Skills, !c.NoSkills, project, user, s.packageSources(packages.Skills))
}

func (s *Session) templateSources(c Resources, trusted bool) []resource.Source {
	var project []resource.Source
	if trusted {
		project = resource.Sources(resource.ScopeProject, s.projectConfig(), s.settings.Project.Prompts, s.projectConfig("prompts"))
	}
	user := resource.Sources(resource.ScopeUser, s.home.Path(), s.settings.User.Prompts, s.home.Path("prompts"))
	return s.sources(c.Templates, !c.NoTemplates, project, user, s.packageSources(packages.Prompts))
}

// inSandbox returns the path by which the model knows a file: the sandbox's if it is the project's.
func (s *Session) inSandbox(file string) string {
	if rel, inside := s.files.InProject(file); inside {
		return path.Join(sandbox.Workspace, rel)
	}
	return file
}

func (s *Session) loadResources(c Resources, trusted bool) error {
	s.loadPackages(trusted, s.notice)
	skills, templates := s.skillSources(c, trusted), s.templateSources(c, trusted)
	if err := s.runner.ReadProject(func(project runner.ProjectFiles) {
		files := resource.Files{Root: s.files.Root, Project: project}.Remembering()
		s.skills = skill.Load(files, skill.Find(files, skills, s.notice), s.notice)
		s.templates = prompt.Templates(files, templates, s.notice)
		for i := range s.skills {
			s.skills[i].Location = s.skillLocation(files, s.skills[i].Path)
		}
	}); err != nil {
		return err
	}

	system := prompt.System{Sandbox: s.runner.Describe() + "\n" + describeMounts(s.mounts), Dir: s.runner.Dir()}
	var err error
	if system.Preamble, err = s.promptText([]string{c.SystemPrompt}, "SYSTEM.md", trusted); err != nil {
		return err
	}
	if system.Addendum, err = s.promptText(c.AppendSystemPrompt, "APPEND_SYSTEM.md", trusted); err != nil {
		return err
	}
	if !c.NoContextFiles {
		system.Instructions = prompt.ContextFiles(s.files, s.home.Path(), s.cwd, s.notice)
		for i := range system.Instructions {
			system.Instructions[i].Path = s.inSandbox(system.Instructions[i].Path)
			s.contextFiles = append(s.contextFiles, system.Instructions[i].Path)
		}
	}
	if on := s.ActiveTools(); slices.Contains(on, "read") || slices.Contains(on, "bash") {
		system.Skills = skill.Catalogue(s.skills)
	}
	s.system, s.promptParts = system.Text(), system
	for _, section := range system.Sections() {
		s.declared.AddSection(section.Name, section.Text)
	}
	return nil
}

// promptText returns what the caller gave, as text or as files, or else the project's or the user's file of that name.
func (s *Session) promptText(given []string, name string, trusted bool) (string, error) {
	var parts []string
	for _, text := range given {
		if text == "" {
			continue
		}
		file := resource.Abs(s.cwd, text)
		if info, err := os.Lstat(file); err == nil && !info.IsDir() {
			if text, err = s.files.Text(file); err != nil {
				return "", err
			}
		}
		parts = append(parts, strings.TrimSpace(text))
	}
	if len(parts) > 0 {
		return strings.Join(parts, "\n\n"), nil
	}
	files := []string{s.home.Path(name)}
	if trusted {
		files = []string{s.projectConfig(name), s.home.Path(name)}
	}
	for _, file := range files {
		if text, err := s.files.Text(file); !resource.Missing(err) {
			return strings.TrimSpace(text), err
		}
	}
	return "", nil
}
