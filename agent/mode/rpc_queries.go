package mode

import (
	"fmt"
	"slices"
	"strings"

	"pier/agent"
	"pier/agent/compact"
	"pier/agent/llm"
	"pier/agent/resource"
	"pier/agent/session"
)

// query answers a command that changes nothing.
func query(s *agent.Session, c command) (any, error) {
	tree := s.Tree()
	switch c.Type {
	case "get_state":
		return state(s), nil
	case "get_messages":
		return contextOf(tree), nil
	case "get_available_models":
		return object{"models": listOf(s.Models())}, nil
	case "get_available_thinking_levels":
		return object{"levels": s.Model().ThinkingLevels()}, nil
	case "get_session_stats":
		return stats(s), nil
	case "get_commands":
		return object{"commands": commands(s)}, nil
	case "get_tree":
		return treeOf(tree), nil
	case "get_entries":
		if c.Since == "" {
			return entriesOf(tree, 0), nil
		}
		place, err := tree.Place(c.Since)
		return entriesOf(tree, place+1), err
	case "get_fork_messages":
		messages := []object{}
		for e := range tree.Prompts() {
			if e.Message.Text() != "" {
				messages = append(messages, object{"entryId": e.ID, "text": e.Message.Text()})
			}
		}
		return object{"messages": messages}, nil
	case "get_last_assistant_text":
		for _, m := range slices.Backward(tree.Context().Messages) {
			if text := strings.TrimSpace(m.Text()); m.Role == llm.RoleAssistant && text != "" {
				return object{"text": text}, nil
			}
		}
		return object{"text": nil}, nil
	}
	return nil, fmt.Errorf("unknown command %q", c.Type)
}

// listOf makes nothing an empty list, not null.
func listOf[T any](items []T) []T { return append([]T{}, items...) }

type identity struct {
	File string `json:"sessionFile,omitempty"`
	ID   string `json:"sessionId"`
}

func state(s *agent.Session) any {
	tree, options, queue, activity := s.Tree(), s.Options(), s.Queue(), s.Activity()
	return struct {
		identity
		Name           string            `json:"sessionName,omitempty"`
		Model          llm.Model         `json:"model"`
		Thinking       llm.ThinkingLevel `json:"thinkingLevel"`
		Streaming      bool              `json:"isStreaming"`
		Compacting     bool              `json:"isCompacting"`
		SteeringMode   string            `json:"steeringMode"`
		FollowUpMode   string            `json:"followUpMode"`
		AutoCompaction bool              `json:"autoCompactionEnabled"`
		Messages       int               `json:"messageCount"`
		Pending        int               `json:"pendingMessageCount"`
	}{
		identity{tree.Path(), tree.Header().ID}, tree.Name(), s.Model(), s.Thinking(),
		activity == agent.Running, activity == agent.Compacting,
		string(options.SteeringMode), string(options.FollowUpMode), options.AutoCompaction,
		len(tree.Context().Messages), len(queue.Steering) + len(queue.FollowUp),
	}
}

func stats(s *agent.Session) any {
	tree := s.Tree()
	counts, context := tree.Stats(), tree.Context()
	u := counts.Usage
	var fill object
	if window := s.Model().ContextWindow; window > 0 {
		fill = object{"tokens": nil, "contextWindow": window, "percent": nil}
		if tokens, counted := compact.Tokens(context); counted || context.Fresh == 0 {
			fill["tokens"], fill["percent"] = tokens, float64(tokens)/float64(window)*100
		}
	}
	return struct {
		identity
		session.Stats
		Tokens  object  `json:"tokens"`
		Cost    float64 `json:"cost"`
		Context object  `json:"contextUsage,omitempty"`
	}{
		identity{tree.Path(), tree.Header().ID}, counts,
		object{
			"input": u.Input, "output": u.Output, "cacheRead": u.CacheRead, "cacheWrite": u.CacheWrite,
			"total": u.Input + u.Output + u.CacheRead + u.CacheWrite,
		},
		u.Cost.Total, fill,
	}
}

func commands(s *agent.Session) []object {
	list := []object{}
	add := func(name, description, kind, path string, scope resource.Scope) {
		list = append(list, object{
			"name": name, "description": description, "source": kind,
			"sourceInfo": object{"path": path, "source": "local", "scope": scope, "origin": "top-level"},
		})
	}
	for _, c := range s.Extensions().Registered().Commands {
		add(c.Name, c.Description, "extension", c.Path, resource.ScopeUser)
	}
	for _, t := range s.Templates() {
		add(t.Name, t.Description, "prompt", t.Path, t.Scope)
	}
	for _, skill := range s.Skills() {
		add("skill:"+skill.Name, skill.Description, "skill", skill.Path, skill.Scope)
	}
	return list
}
