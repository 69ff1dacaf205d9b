package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/prompt"
	"pier/agent/session"
	"pier/agent/skill"
)

// promptOptions are Pi's systemPromptOptions.
type promptOptions struct {
	Custom       string              `json:"customPrompt,omitempty"`
	Force        *string             `json:"forceSystemPrompt,omitempty"`
	Append       string              `json:"appendSystemPrompt"`
	Cwd          string              `json:"cwd"`
	Tools        []string            `json:"selectedTools"`
	HiddenTools  []string            `json:"hiddenTools"`
	Snippets     map[string]string   `json:"toolSnippets"`
	ByTool       map[string][]string `json:"toolGuidelines"`
	Guidelines   []string            `json:"promptGuidelines"`
	Sections     map[string]string   `json:"sections"`
	ContextFiles []contextFile       `json:"contextFiles"`
	Skills       []promptSkill       `json:"skills"`
}

type contextFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

type promptSkill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Location    string `json:"filePath"`
	Manual      bool   `json:"disableModelInvocation"`
}

func (x *Extensions) promptOptions() promptOptions {
	s := x.s
	s.mu.Lock()
	parts := s.promptParts
	s.mu.Unlock()
	o := promptOptions{
		Custom: parts.Preamble, Append: parts.Addendum, Cwd: parts.Dir, Tools: append([]string{}, s.ActiveTools()...), HiddenTools: append([]string{}, x.Registered().Unlisted...),
		Snippets: map[string]string{}, ByTool: map[string][]string{}, Guidelines: []string{}, Sections: map[string]string{}, ContextFiles: []contextFile{}, Skills: []promptSkill{},
	}
	for _, tool := range x.Registered().Tools {
		o.ByTool[tool.Name] = append([]string{}, tool.Guidelines...)
	}
	for _, file := range parts.Instructions {
		o.ContextFiles = append(o.ContextFiles, contextFile{file.Path, file.Text})
	}
	for _, found := range s.Skills() {
		o.Skills = append(o.Skills, promptSkill{found.Name, found.Description, found.Location, found.Manual})
	}
	return o
}

// compose makes pier's system prompt from options that extensions may have changed.
func (x *Extensions) compose(o promptOptions) prompt.System {
	if o.Force != nil {
		return prompt.System{Preamble: cmp.Or(*o.Force, " ")}
	}
	x.s.mu.Lock()
	system := x.s.promptParts
	x.s.mu.Unlock()
	system.Preamble, system.Addendum, system.Instructions = o.Custom, o.Append, nil
	for _, file := range o.ContextFiles {
		system.Instructions = append(system.Instructions, prompt.Instructions{Path: file.Path, Text: file.Content})
	}
	var skills []skill.Skill
	for _, found := range o.Skills {
		skills = append(skills, skill.Skill{Name: found.Name, Description: found.Description, Location: found.Location, Manual: found.Manual})
	}
	if system.Skills = ""; slices.Contains(o.Tools, "read") || slices.Contains(o.Tools, "bash") {
		system.Skills = skill.Catalogue(skills)
	}
	var guidelines []string
	for _, tool := range o.Tools {
		if !slices.Contains(o.HiddenTools, tool) {
			guidelines = append(guidelines, o.ByTool[tool]...)
		}
	}
	if guidelines = append(guidelines, o.Guidelines...); len(guidelines) > 0 {
		system.More = append(slices.Clip(system.More), prompt.Section{Name: "guidelines", Text: "- " + strings.Join(guidelines, "\n- ")})
	}
	var more []prompt.Section
	for name, text := range o.Sections {
		more = append(more, prompt.Section{Name: extension.Line(name), Text: text})
	}
	slices.SortFunc(more, func(a, b prompt.Section) int { return strings.Compare(a.Name, b.Name) })
	system.More = slices.Concat(system.More, more)
	return system
}

// prepare settles the run's system prompt, and returns the messages that extensions add to the one that starts it.
func (r *run) prepare(ctx context.Context, first *llm.Message) ([]*llm.Message, error) {
	x := &r.extensions
	r.system, r.declared = r.Session.system, r.Session.declared
	if err := x.Ready(ctx); err != nil || !x.InUse() {
		return nil, err
	}
	e := event{"type": "before_agent_start", "messageType": "custom", "message": first}
	if first.Role == llm.RoleUser {
		e = event{"type": "before_agent_start", "messageType": "user", "prompt": first.Text()}
		if images := slices.DeleteFunc(slices.Clone(first.Content), func(b llm.Block) bool { return b.Type != llm.BlockImage }); len(images) > 0 {
			e["images"] = images
		}
	}
	var answer struct {
		Messages []*llm.Message
		Options  *promptOptions
	}
	if x.ask(ctx, e, &answer); answer.Options == nil {
		answer.Options = new(x.promptOptions())
	}
	system := x.compose(*answer.Options)
	r.system, r.declared = system.Text(), session.System{}
	for _, section := range system.Sections() {
		r.declared.AddSection(section.Name, section.Text)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	added := x.nextTurn
	x.nextTurn, x.system = nil, r.system
	for _, m := range answer.Messages {
		if m != nil {
			added = append(added, x.customMessage(m))
		}
	}
	return added, nil
}

func (x *Extensions) systemPrompt(options *promptOptions) (string, error) {
	x.s.mu.Lock()
	running, system := x.s.work != nil, x.system
	x.s.mu.Unlock()
	switch {
	case options != nil:
		return x.compose(*options).Text(), nil
	case running && system != "":
		return system, nil
	}
	return x.compose(x.promptOptions()).Text(), nil
}
