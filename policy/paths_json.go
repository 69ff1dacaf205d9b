package policy

import (
	"encoding/json"
	"errors"
)

// A pathGroup is a run of rules that differ only in pattern and line. The keeper is sent all rules at each start,
// and one by one they would be eight times the size.
type pathGroup struct {
	Kind     PathKind `json:"kind"`
	Origin   Rule     `json:"origin"`
	Patterns []string `json:"patterns"`
	Lines    []int    `json:"lines"`
}

// MarshalJSON implements [json.Marshaler]. The form is for programs of one release, and is never stored.
func (p Paths) MarshalJSON() ([]byte, error) {
	groups := []*pathGroup{}
	var last *pathGroup
	for _, r := range p.indexed().rules {
		origin := r.Rule
		origin.Pattern, origin.Line = "", 0
		if last == nil || last.Kind != r.Kind || last.Origin != origin {
			last = &pathGroup{Kind: r.Kind, Origin: origin}
			groups = append(groups, last)
		}
		last.Patterns, last.Lines = append(last.Patterns, r.Rule.Pattern), append(last.Lines, r.Rule.Line)
	}
	return json.Marshal(groups)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Paths) UnmarshalJSON(data []byte) error {
	var groups []pathGroup
	if err := json.Unmarshal(data, &groups); err != nil || groups == nil {
		return err
	}
	var rules []PathRule
	for _, g := range groups {
		if len(g.Patterns) == 0 || len(g.Lines) != len(g.Patterns) {
			return errors.New("path rules in an unknown form")
		}
		for i, pattern := range g.Patterns {
			g.Origin.Pattern, g.Origin.Line = pattern, g.Lines[i]
			rules = append(rules, PathRule{g.Kind, g.Origin})
		}
	}
	paths, err := NewPaths(rules...)
	if err == nil {
		*p = paths
	}
	return err
}
