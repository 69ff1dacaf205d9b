package session

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/jsonw"
)

// System is the system prompt and the tools, as a session records them: the first system message holds all of it,
// and later ones hold what changed. It is a record only. A request always carries the present run's prompt,
// so a session from elsewhere cannot supply one.
type System struct {
	sections []llm.Field // JSON strings
	tools    []llm.Field // JSON objects
}

// AddSection adds a named part of the prompt.
func (s *System) AddSection(name, text string) {
	s.sections = put(s.sections, name, string(jsonw.AppendString(nil, text)))
}

// AddTool adds a tool.
func (s *System) AddTool(tool llm.Tool) error {
	declaration, err := json.Marshal(tool)
	s.tools = put(s.tools, tool.Name, string(declaration))
	return err
}

// put sets the field called name, or removes it if value is null.
func put(fields []llm.Field, name, value string) []llm.Field {
	i := slices.IndexFunc(fields, func(f llm.Field) bool { return f.Name == name })
	switch {
	case i < 0 && value == "null":
	case i < 0:
		return append(fields, llm.Field{Name: name, JSON: value})
	case value == "null":
		return slices.Delete(fields, i, i+1)
	default:
		fields[i].JSON = value
	}
	return fields
}

// System replays the context's system messages.
func (c Context) System() System {
	var s System
	for _, m := range c.Messages {
		if m.Role != llm.RoleSystem {
			continue
		}
		each := func(name string, visit func(key, value gjson.Result)) {
			gjson.Parse(extra(m, name)).ForEach(func(key, value gjson.Result) bool { visit(key, value); return true })
		}
		each("sections", func(name, text gjson.Result) { s.sections = put(s.sections, name.Str, text.Raw) })
		each("toolsRemoved", func(_, tool gjson.Result) { s.tools = put(s.tools, tool.Get("name").Str, "null") })
		each("toolsAdded", func(_, tool gjson.Result) { s.tools = put(s.tools, tool.Get("name").Str, tool.Raw) })
	}
	return s
}

// Declare returns the system message that brings the context's record up to s, or nil if it is there already.
func (c Context) Declare(s System) *llm.Message { return s.change(c.System()) }

func (s System) change(old System) *llm.Message {
	var sections, added, removed jsonw.Writer
	for _, f := range s.sections {
		if !slices.Contains(old.sections, f) {
			sections.Member(f.Name, f.JSON)
		}
	}
	for _, f := range old.sections {
		if !slices.ContainsFunc(s.sections, func(g llm.Field) bool { return g.Name == f.Name }) {
			sections.Member(f.Name, "null")
		}
	}
	for _, f := range s.tools {
		if !slices.Contains(old.tools, f) {
			added.Literal("", f.JSON)
		}
	}
	for _, f := range old.tools {
		if !slices.Contains(s.tools, f) {
			removed.Object("")
			removed.String("name", f.Name)
			removed.End()
		}
	}
	extra := slices.DeleteFunc([]llm.Field{
		{Name: "sections", JSON: "{" + string(sections.B) + "}"},
		{Name: "toolsRemoved", JSON: "[" + string(removed.B) + "]"},
		{Name: "toolsAdded", JSON: "[" + string(added.B) + "]"},
	}, func(f llm.Field) bool { return len(f.JSON) == len("{}") })
	if len(extra) == 0 {
		return nil
	}
	return &llm.Message{Role: llm.RoleSystem, Content: []llm.Block{llm.Text("")}, Plain: true, Timestamp: time.Now().UnixMilli(), Extra: extra}
}

// Clone returns a copy that can be added to.
func (s System) Clone() System { return System{slices.Clone(s.sections), slices.Clone(s.tools)} }

// Parts returns the text of each section, and the tools.
func (s System) Parts() (sections []string, tools []llm.Tool) {
	for _, f := range s.sections {
		sections = append(sections, gjson.Parse(f.JSON).Str)
	}
	for _, f := range s.tools {
		var tool llm.Tool
		if json.Unmarshal([]byte(f.JSON), &tool) == nil {
			tools = append(tools, tool)
		}
	}
	return sections, tools
}
