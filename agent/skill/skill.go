// Package skill finds Agent Skills: folders with a SKILL.md, which the model reads when a task calls for one.
package skill

import (
	"fmt"
	"html"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"pier/agent/resource"
)

// File is the name of the file that makes a folder a skill.
const File = "SKILL.md"

// A Skill is a set of instructions with a name.
type Skill struct {
	Name        string
	Description string
	Path        string // of its file, on the host
	Location    string // of its file, in the sandbox
	Scope       resource.Scope
	Manual      bool // only /skill:name loads it

	body string
}

// Find returns the files that may be skills, without reading them. Only Path and Scope are set.
func Find(files resource.Files, sources []resource.Source, notice func(string)) []Skill {
	var found []Skill
	for _, source := range sources {
		// A lone file is a skill at the top of Pi's folders, and below the top of the one that all agents share.
		shared := !source.Named && strings.HasSuffix(source.Path, "/.agents/skills")
		files.Walk(source, "skills", notice, func(depth int, paths []string) (deeper bool) {
			own := slices.IndexFunc(paths, func(path string) bool { return Skill{Path: path}.HasFolder() })
			if own >= 0 {
				paths = paths[own : own+1]
			} else if shared == (depth == 0) {
				return true
			}
			for _, path := range paths {
				if !source.Skips(path) {
					found = append(found, Skill{Path: path, Scope: source.Scope})
				}
			}
			return own < 0
		})
	}
	return found
}

// Load reads the skills that Find found. Of two with one name, the first is kept.
func Load(files resource.Files, found []Skill, notice func(string)) []Skill {
	var skills []Skill
	var total resource.Total
	byName := map[string]Skill{}
	for _, skill := range found {
		front, body, err := files.Markdown(skill.Path)
		if err := total.Add(front, body); err != nil {
			notice(fmt.Sprintf("no more skills loaded, from %s on: %v", skill.Path, err))
			break
		}
		if err == nil && front.Description == "" {
			if !skill.HasFolder() {
				continue // an ordinary Markdown file, such as a README
			}
			err = fmt.Errorf("%s has no description in its front matter", skill.Path)
		}
		if err != nil {
			notice(fmt.Sprintf("skill not loaded: %v", err))
			continue
		}
		skill.Name, skill.Description, skill.Manual, skill.body = front.Name, front.Description, bool(front.DisableModelInvocation), body
		if skill.Name == "" {
			skill.Name = filepath.Base(filepath.Dir(skill.Path))
		}
		if first, taken := byName[skill.Name]; taken {
			if first.body != skill.body {
				notice(fmt.Sprintf("skill not loaded: %s has the name %q, as %s does", skill.Path, skill.Name, first.Path))
			}
			continue
		}
		byName[skill.Name] = skill
		skills = append(skills, skill)
	}
	return skills
}

// HasFolder reports whether the files beside the skill's own belong to it.
func (s Skill) HasFolder() bool { return strings.EqualFold(filepath.Base(s.Path), File) }

// Catalogue lists, for the system prompt, the skills that the model may pick by itself.
func Catalogue(skills []Skill) string {
	var list strings.Builder
	for _, s := range skills {
		if !s.Manual {
			fmt.Fprintf(&list, "\n<skill name=\"%s\" location=\"%s\">%s</skill>",
				html.EscapeString(s.Name), html.EscapeString(s.Location), html.EscapeString(s.Description))
		}
	}
	if list.Len() == 0 {
		return ""
	}
	return "When a task fits one of these skills, read its file first and follow it. Paths in a skill start from its folder." + list.String()
}

// Expand turns "/skill:name request" into the skill's instructions and the request. Other text comes back as it is.
func Expand(skills []Skill, text string) string {
	name, ok := strings.CutPrefix(text, "/skill:")
	if !ok {
		return text
	}
	request := ""
	if end := strings.IndexFunc(name, unicode.IsSpace); end >= 0 {
		name, request = name[:end], strings.TrimSpace(name[end:])
	}
	for _, s := range skills {
		if s.Name == name {
			return strings.TrimSpace(fmt.Sprintf("<skill name=\"%s\" location=\"%s\">\nPaths in this skill start from %s.\n\n%s\n</skill>\n\n%s",
				html.EscapeString(s.Name), html.EscapeString(s.Location), path.Dir(s.Location), s.body, request))
		}
	}
	return text
}
