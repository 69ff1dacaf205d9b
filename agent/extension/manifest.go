package extension

import (
	"encoding/json"
	"fmt"
	"slices"

	"pier/agent/llm"
)

const maxServers = 100

// A Manifest is all that the loaded extensions have registered.
type Manifest struct {
	Events    []string    `json:"events"`
	Tools     []Tool      `json:"tools"`
	Commands  []Command   `json:"commands"`
	Shortcuts []Command   `json:"shortcuts"` // each is named by its key
	Models    []llm.Model `json:"models"`
	Flags     []Flag      `json:"flags"`
	// Draws lists what they can render: tool:NAME, tool:*, message:TYPE and entry:TYPE; and "completions" and "keys".
	Draws    []string                   `json:"draws"`
	MCP      map[string]json.RawMessage `json:"mcp"`      // entries as in mcp.json
	Unlisted []string                   `json:"unlisted"` // active tools that requests are not to declare
}

// A Tool is an extension's tool.
type Tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description"`
	Parameters   json.RawMessage `json:"parameters"`
	Exposure     string          `json:"exposure"`
	Dormant      bool            `json:"dormant"`
	Sequential   bool            `json:"sequential"`
	Guidelines   []string        `json:"promptGuidelines,omitempty"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	Namespace    json.RawMessage `json:"namespace,omitempty"`
	Annotations  json.RawMessage `json:"annotations,omitempty"`
}

// A Command is a slash command or a shortcut.
type Command struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Path        string `json:"path"`
	Completes   bool   `json:"completes"` // it offers arguments
}

// A Flag is a command-line flag.
type Flag struct {
	Name string `json:"name"`
	Type string `json:"type"` // boolean or string
}

// Handles reports whether an event of that type has a handler. The manifest must be clean.
func (m *Manifest) Handles(kind string) bool {
	_, found := slices.BinarySearch(m.Events, kind)
	return found
}

// Clean bounds the manifest, and makes plain what will be shown. The error says what it had to leave out.
func (m *Manifest) Clean() (err error) {
	if max(len(m.Tools), len(m.Flags), len(m.Models), len(m.Commands), len(m.Shortcuts)) > maxListed || len(m.MCP) > maxServers {
		err = fmt.Errorf("some of what extensions register is left out: they may have %d each of tools, commands, shortcuts, flags and models, and %d MCP servers", maxListed, maxServers)
	}
	slices.Sort(m.Events) // and none is left out: it could be a guard's
	m.Draws, m.Unlisted = each(m.Draws, maxListed, Line), each(m.Unlisted, maxListed, Line)
	m.Tools, m.Flags = m.Tools[:min(len(m.Tools), maxListed)], m.Flags[:min(len(m.Flags), maxListed)]
	m.Models = m.Models[:min(len(m.Models), maxListed)]
	if len(m.MCP) > maxServers {
		m.MCP = nil
	}
	for _, list := range []*[]Command{&m.Commands, &m.Shortcuts} {
		*list = (*list)[:min(len(*list), maxListed)]
		for i, c := range *list {
			(*list)[i] = Command{Line(c.Name), Line(c.Description), Line(c.Path), c.Completes}
		}
	}
	return err
}
