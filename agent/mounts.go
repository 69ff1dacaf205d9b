package agent

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/resource"
	"pier/agent/skill"
	"pier/internal/hostpath"
	"pier/sandbox"
)

// Where the sandbox has the user's own files.
const (
	skillsDir     = "/skills"
	userSkillsDir = skillsDir + "/user"
	extensionsDir = "/extensions"
	promptsDir    = "/prompts"
)

// maxMounts keeps a container able to start.
const maxMounts = 1000

// userMounts shows the sandbox the user's skills and prompt templates, and holds its changes to them.
func (s *Session) userMounts(c Resources) (mounts []sandbox.Mount, _ error) {
	// The usual folders are mounted whole, so that the model can propose new files.
	whole := func(dir, at string) {
		dir = hostpath.Real(dir)
		if info, err := os.Stat(dir); err == nil && info.IsDir() && s.mountable(dir) && locate(mounts, dir) == "" {
			mounts = append(mounts, sandbox.Mount{Host: dir, At: at, Hold: true})
		}
	}
	if !c.NoSkills {
		mounts = s.packageMounts()
		whole(s.home.Path("skills"), userSkillsDir)
		whole(sharedSkills(), skillsDir+"/agents")
	}
	if !c.NoTemplates {
		whole(s.home.Path("prompts"), promptsDir)
	}
	if !c.NoExtensions {
		whole(s.home.Path("extensions"), extensionsDir)
	}

	// Nothing of the project can be read yet. Loading the skills looks again, and reports any trouble.
	files := s.files.Remembering()
	for _, found := range skill.Find(files, s.skillSources(c, false), func(string) {}) {
		file, inside := files.Follow(found.Path)
		if inside || locate(mounts, file) != "" {
			continue
		}
		// A link among the user's skills leads nowhere in the sandbox, so its target gets a mount.
		if mount, ok := s.skillMount(found, file); ok {
			if mount.At == userSkillsDir || slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return m.At == mount.At }) {
				mount.At = path.Join(skillsDir, fmt.Sprint(len(mounts), "-", path.Base(mount.At)))
			}
			if mounts = append(mounts, mount); len(mounts) > maxMounts {
				return nil, fmt.Errorf("the skills need more than %d mounts, one for each that lies outside %s: move them there, or leave some out", maxMounts, s.home.Path("skills"))
			}
		}
	}
	return mounts, nil
}

// skillLocation returns where the sandbox has a skill's file.
func (s *Session) skillLocation(files resource.Files, file string) string {
	target, inside := files.Follow(file)
	if inside {
		return path.Join(sandbox.Workspace, target)
	}
	location := locate(s.mounts, target)
	if location == "" {
		s.notice(fmt.Sprintf("the sandbox will have the files of %s from pier's next start", file))
	}
	return cmp.Or(location, file)
}

// skillMount returns the mount for the skill whose text is in file, unless that is no skill.
func (s *Session) skillMount(found skill.Skill, file string) (_ sandbox.Mount, ok bool) {
	name, dir := filepath.Base(found.Path), filepath.Dir(file)
	if _, err := os.Stat(file); err != nil {
		return sandbox.Mount{}, false
	}
	if found.HasFolder() {
		name = filepath.Base(filepath.Dir(found.Path))
		if filepath.Base(file) == filepath.Base(found.Path) && s.mountable(dir) {
			return sandbox.Mount{Host: dir, At: path.Join(skillsDir, name), Hold: true}, true
		}
		name += ".md"
	}
	front, _, err := s.files.Markdown(file)
	return sandbox.Mount{Host: file, At: path.Join(skillsDir, name)}, err == nil && front.Description != ""
}

// mountable keeps a stray SKILL.md, or a link, from bringing the user's keys or the unfiltered project along.
func (s *Session) mountable(dir string) bool {
	_, inProject := s.files.InProject(dir)
	return !inProject && !slices.ContainsFunc([]string{s.home.Path(), resource.Abs("/", "~"), s.files.Root}, func(private string) bool {
		_, within := resource.Files{Root: dir}.InProject(private)
		return within
	})
}

// locate returns the sandbox's path for a file of the host's, or "" if no mount shows it.
func locate(mounts []sandbox.Mount, file string) string {
	for _, m := range mounts {
		if rel, inside := hostpath.Within(m.Host, file); inside {
			return path.Join(m.At, rel)
		}
	}
	return ""
}

// sharedSkills is the folder that the user's other agents read too.
func sharedSkills() string { return resource.Abs("/", "~/.agents/skills") }

// describeMounts tells the model where it can read about pier, and where a new skill or template goes.
func describeMounts(mounts []sandbox.Mount) string {
	text := "For questions about pier itself, read " + sandbox.ManualDir + "."
	var own []string
	for _, m := range mounts {
		if m.At == userSkillsDir || m.At == promptsDir || m.At == extensionsDir {
			own = append(own, m.At)
		}
	}
	if len(own) > 0 {
		text += " The user's own files, in which changes are held: " + strings.Join(own, ", ") + "."
	}
	return text
}
