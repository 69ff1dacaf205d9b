package models

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"pier/agent/llm"
)

// A Choice is what a pattern selects.
type Choice struct {
	Model    llm.Model
	Thinking llm.ThinkingLevel // "" if the pattern names none
	Notice   string            // for the user, if pier does not know the model
}

// Resolve finds the model for "[provider/]id[:level]", where id may be part of an id or name.
// Of several providers that match, it takes the one with credentials. providerID may be "", and so may pattern if it is not.
func (r *Registry) Resolve(providerID, pattern string) (Choice, error) {
	return r.resolve(providerID, pattern, func(p *provider) bool { return r.check(p) == nil })
}

// ResolveWithKey is Resolve followed by SetAPIKey. It never guesses between providers: the key would go to the wrong one.
func (r *Registry) ResolveWithKey(providerID, pattern, key string) (Choice, error) {
	choice, err := r.resolve(providerID, pattern, func(*provider) bool { return false })
	if err == nil {
		r.SetAPIKey(choice.Model.Provider, key)
	}
	return choice, err
}

func (r *Registry) resolve(name, pattern string, usable func(*provider) bool) (Choice, error) {
	pattern = strings.TrimSpace(pattern)
	if name != "" {
		if _, err := r.Provider(name); err != nil {
			return Choice{}, err
		}
		p := r.provider(name)
		if prefix, rest, found := strings.Cut(pattern, "/"); found && r.provider(prefix) == p {
			// NVIDIA's and OpenRouter's own models have ids that start with the provider's.
			whole, _ := splitLevel(pattern)
			if _, listed := r.listed(p, rest); listed || !r.lists(p, whole) {
				pattern = rest
			}
		}
		return r.resolveIn(p, pattern)
	}
	if prefix, rest, found := strings.Cut(pattern, "/"); found && r.provider(prefix) != nil {
		return r.resolveIn(r.provider(prefix), rest)
	}
	choices := r.search(pattern, usable)
	if len(choices) == 0 {
		choices = r.search(pattern, func(*provider) bool { return true })
	}
	switch len(choices) {
	case 0:
		return Choice{}, fmt.Errorf("no model matches %q (see --list-models, or name it as provider/id)", pattern)
	case 1:
		return choices[0], nil
	}
	var names []string
	for _, choice := range choices {
		names = append(names, choice.Model.String())
	}
	return Choice{}, fmt.Errorf("%q could be any of %s: name one as provider/id", pattern, strings.Join(names, ", "))
}

func (r *Registry) lists(p *provider, id string) bool {
	_, ok := r.listed(p, id)
	return ok
}

func (r *Registry) resolveIn(p *provider, pattern string) (Choice, error) {
	if choice, ok := exact(p.defined, pattern); ok {
		return choice, nil
	}
	models := r.modelsOf(p)
	id, level := splitLevel(pattern)
	if id == "" && len(models) > 0 {
		return Choice{Model: models[0], Thinking: level}, nil
	}
	for _, match := range []matcher{exact, fuzzy} {
		if choice, ok := match(models, pattern); ok {
			return choice, nil
		}
	}
	if base, suffix, found := cutLast(id); found && p.keyVar != "" && p.id != "openrouter" && p.id != "huggingface" && r.lists(p, base) {
		_, err := llm.ParseThinkingLevel(suffix)
		return Choice{}, err
	}
	m := r.unlisted(p, id)
	if id == "" || m.API == "" {
		return Choice{}, fmt.Errorf("provider %s has no model %q (see --list-models)", p.id, id)
	}
	m.Reasoning = m.Reasoning || level != "" && level != llm.ThinkingOff
	return Choice{m, level, fmt.Sprintf("%s is not a listed model, so its limits and prices are guesses (context %d tokens); set them in models.json",
		m, m.ContextWindow)}, nil
}

// search returns each provider's match. An exact id at any provider rules out the loose matches.
func (r *Registry) search(pattern string, among func(*provider) bool) (choices []Choice) {
	for _, match := range []matcher{exact, fuzzy} {
		for _, p := range r.providers {
			if !among(p) {
				continue
			}
			if choice, ok := match(r.modelsOf(p), pattern); ok {
				choices = append(choices, choice)
			}
		}
		if len(choices) > 0 {
			break
		}
	}
	return choices
}

type matcher func(models []llm.Model, pattern string) (Choice, bool)

// exact tries the whole pattern first, since an id may end in what looks like a level.
func exact(models []llm.Model, pattern string) (Choice, bool) {
	if m, ok := withID(models, pattern); ok {
		return Choice{Model: m}, true
	}
	id, level := splitLevel(pattern)
	m, ok := withID(models, id)
	return Choice{Model: m, Thinking: level}, ok
}

// fuzzy takes the provider's preferred model if that matches, and otherwise the highest version, undated if there is one.
func fuzzy(models []llm.Model, pattern string) (Choice, bool) {
	part, level := splitLevel(strings.ToLower(pattern))
	matches := slices.DeleteFunc(slices.Clone(models), func(m llm.Model) bool {
		return !strings.Contains(strings.ToLower(m.ID), part) && !strings.Contains(strings.ToLower(m.Name), part)
	})
	if len(matches) == 0 || part == "" {
		return Choice{}, false
	}
	best := matches[0]
	if best.ID != models[0].ID {
		best = slices.MaxFunc(matches, func(a, b llm.Model) int {
			return cmp.Or(cmp.Compare(undated(a.ID), undated(b.ID)), strings.Compare(a.ID, b.ID))
		})
	}
	return Choice{Model: best, Thinking: level}, true
}

func undated(id string) int {
	if len(id)-len(strings.TrimRight(id, "0123456789")) == len("20060102") {
		return 0
	}
	return 1
}

func cutLast(pattern string) (before, after string, found bool) {
	i := strings.LastIndexByte(pattern, ':')
	return pattern[:max(i, 0)], pattern[i+1:], i >= 0
}

func splitLevel(pattern string) (string, llm.ThinkingLevel) {
	id, suffix, found := cutLast(pattern)
	if level, err := llm.ParseThinkingLevel(suffix); found && err == nil {
		return id, level
	}
	return pattern, ""
}

// Scope returns the available models that the patterns of --models select, in order. A pattern may be a glob.
// The error names the patterns that select nothing; the choices from the others are still returned.
func (r *Registry) Scope(patterns []string) ([]Choice, error) {
	var scope []Choice
	var errs []error
	seen := map[string]bool{}
	for _, pattern := range patterns {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			continue
		}
		choices := r.scopeOf(pattern)
		if len(choices) == 0 {
			errs = append(errs, fmt.Errorf("no available model matches %q", pattern))
		}
		for _, choice := range choices {
			if name := choice.Model.String(); !seen[name] {
				seen[name], scope = true, append(scope, choice)
			}
		}
	}
	return scope, errors.Join(errs...)
}

func (r *Registry) scopeOf(pattern string) (choices []Choice) {
	usable := func(p *provider) bool { return r.check(p) == nil }
	if !strings.ContainsAny(pattern, "*?[") {
		if prefix, rest, found := strings.Cut(pattern, "/"); found && r.provider(prefix) != nil && usable(r.provider(prefix)) {
			if choice, err := r.resolveIn(r.provider(prefix), rest); err == nil {
				return []Choice{choice}
			}
		}
		return r.search(pattern, usable)
	}
	// Ids hold slashes, which a star must cross.
	flat := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "/", "\x00") }
	glob, level := splitLevel(pattern)
	for _, m := range r.Available() {
		byID, _ := path.Match(flat(glob), flat(m.ID))
		byName, _ := path.Match(flat(glob), flat(m.String()))
		if byID || byName {
			choices = append(choices, Choice{Model: m, Thinking: level})
		}
	}
	return choices
}

// Search returns the available models that have every word of text in their provider, id or name, sorted.
// If none does, the letters of a word may stand apart.
func (r *Registry) Search(text string) []llm.Model { return search(r.Available(), text) }

// SearchDecisionModels is [Registry.Search] among those.
func (r *Registry) SearchDecisionModels(text string) []llm.Model {
	return search(r.DecisionModels(true), text)
}

func search(among []llm.Model, text string) (models []llm.Model) {
	words := strings.Fields(strings.ToLower(text))
	for _, holds := range []func(s, word string) bool{strings.Contains, holdsLetters} {
		models = slices.DeleteFunc(slices.Clone(among), func(m llm.Model) bool {
			return slices.ContainsFunc(words, func(word string) bool {
				return !holds(strings.ToLower(m.String()), word) && !holds(strings.ToLower(m.Name), word)
			})
		})
		if len(models) > 0 {
			break
		}
	}
	slices.SortFunc(models, func(a, b llm.Model) int {
		return cmp.Or(strings.Compare(a.Provider, b.Provider), strings.Compare(a.ID, b.ID))
	})
	return models
}

func holdsLetters(s, word string) (ok bool) {
	for _, letter := range word {
		if _, s, ok = strings.Cut(s, string(letter)); !ok {
			return false
		}
	}
	return true
}
