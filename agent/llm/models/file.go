package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"pier/agent/llm"
	"pier/internal/jsonc"
)

const maxProviders = 1000

// settings is a provider's entry in models.json. The models in it are kept as JSON, to be laid over other values.
type settings[M any] struct {
	BaseURL        string                     `json:"baseUrl"`
	APIKey         string                     `json:"apiKey"`
	API            llm.API                    `json:"api"`
	Headers        map[string]string          `json:"headers"`
	Compat         map[string]json.RawMessage `json:"compat"`
	AuthHeader     bool                       `json:"authHeader"`
	Models         []M                        `json:"models"`
	ModelOverrides map[string]M               `json:"modelOverrides"`

	DecisionOverrides map[string]M `json:"classifierModelOverrides"`
}

type modelEntry struct {
	llm.Model
	Type    string            `json:"type"`
	Headers map[string]string `json:"headers"`
}

// readFile adds models.json to the providers. Those that define models move to the front, in the file's order.
func (r *Registry) readFile(path string) error {
	var file modelsFile
	if err := jsonc.ReadFile(path, &file); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var err error
	front, seen := 0, map[*provider]bool{}
	gjson.ParseBytes(file.Providers).ForEach(func(id, entry gjson.Result) bool {
		p := r.provider(id.Str)
		if p == nil {
			p = &provider{builtin: builtin{id: id.Str}}
			r.providers = append(r.providers, p)
		}
		if seen[p] {
			err = fmt.Errorf("%s: provider %q is given twice", path, id.Str)
			return false
		}
		if seen[p] = true; len(seen) > maxProviders {
			err = fmt.Errorf("%s has more than %d providers", path, maxProviders)
			return false
		}
		if err = p.configure(entry); err != nil {
			err = fmt.Errorf("%s: provider %q: %w", path, id.Str, err)
		}
		if i := slices.Index(r.providers, p); len(p.defined) > 0 && i >= front {
			r.providers = slices.Insert(slices.Delete(r.providers, i, i+1), front, p)
			front++
		}
		return err == nil
	})
	return err
}

// modelsFile holds the providers as JSON, which keeps their order.
type modelsFile struct{ Providers json.RawMessage }

// UnmarshalJSON checks every type in the file at once, so that an error can name its line.
func (f *modelsFile) UnmarshalJSON(data []byte) error {
	var typed struct {
		Providers map[string]settings[modelEntry] `json:"providers"`
	}
	if err := cmp.Or(json.Unmarshal(data, &typed), json.Unmarshal(data, (*struct{ Providers json.RawMessage })(f))); err != nil {
		return err
	}
	if f.Providers == nil && slices.ContainsFunc(gjson.GetBytes(data, "@values").Array(), func(v gjson.Result) bool { return v.Type == gjson.JSON }) {
		return errors.New(`the providers must be inside "providers"`)
	}
	return nil
}

func (p *provider) configure(entry gjson.Result) error {
	if err := cmp.Or(checkSpelling(entry), json.Unmarshal([]byte(entry.Raw), &p.settings)); err != nil {
		return err
	}
	for id, data := range p.ModelOverrides {
		if err := cmp.Or(checkSpelling(gjson.ParseBytes(data)), checkLimits(overlay(plainModel(p.builtin, id), data))); err != nil {
			return err
		}
	}
	places := map[string]int{}
	for i, data := range p.Models {
		var e modelEntry
		if err := cmp.Or(checkSpelling(gjson.ParseBytes(data)), json.Unmarshal(data, &e)); err != nil {
			return err
		}
		if e.Type != "" && e.Type != "chat" {
			continue
		}
		if e.ID == "" {
			return fmt.Errorf("model %d has no id", i+1)
		}
		m := p.adopt(plainModel(p.builtin, e.ID))
		m.API = cmp.Or(p.API, m.API)
		m = p.override(overlay(m, data))
		switch {
		case m.API == "":
			return fmt.Errorf(`model %q has no "api" (most servers speak %q)`, m.ID, llm.OpenAICompletions)
		case m.BaseURL == "" && p.api == "" && m.API != llm.BedrockConverse && m.API != llm.GoogleVertex:
			return fmt.Errorf(`model %q has no "baseUrl"`, m.ID)
		}
		if err := checkLimits(m); err != nil {
			return err
		}
		if at, again := places[m.ID]; again {
			p.defined[at] = m
		} else {
			places[m.ID], p.defined = len(p.defined), append(p.defined, m)
		}
	}
	return nil
}

func checkLimits(m llm.Model) error {
	if m.ContextWindow <= 0 || m.MaxTokens <= 0 {
		return fmt.Errorf("model %q: contextWindow and maxTokens must be above 0", m.ID)
	}
	return nil
}

// checkSpelling refuses base_url and its like. Ignoring one would send the conversation to an address that the user did not mean.
func checkSpelling(entry gjson.Result) (err error) {
	entry.ForEach(func(key, _ gjson.Result) bool {
		bare := strings.ReplaceAll(strings.ReplaceAll(key.Str, "_", ""), "-", "")
		for _, known := range []string{"baseUrl", "apiKey", "authHeader", "modelOverrides", "contextWindow", "maxTokens"} {
			if bare != key.Str && strings.EqualFold(bare, known) {
				err = fmt.Errorf("unknown key %q (did you mean %q?)", key.Str, known)
			}
		}
		return err == nil
	})
	return err
}

// adopt gives a model what models.json says of its whole provider.
func (p *provider) adopt(m llm.Model) llm.Model {
	m.BaseURL, m.Compat = cmp.Or(p.BaseURL, m.BaseURL), maps.Clone(p.Compat)
	return m
}

func (p *provider) override(m llm.Model) llm.Model { return overlay(m, p.ModelOverrides[m.ID]) }

// overlay lays data, whose types have been checked, over m. Objects merge field by field, and other values replace.
func overlay(m llm.Model, data json.RawMessage) llm.Model {
	if data != nil {
		id, provider := m.ID, m.Provider
		_ = json.Unmarshal(data, &m)
		m.ID, m.Provider = id, provider
	}
	return m
}

// headersFor returns the unresolved headers for one model's requests.
func (p *provider) headersFor(id, kind string, overrides map[string]json.RawMessage) map[string]string {
	headers := map[string]string{}
	add := func(more map[string]string) {
		for name, value := range more {
			headers[strings.ToLower(name)] = value
		}
	}
	add(p.Headers)
	for i, data := range append(slices.Clip(p.Models), overrides[id]) {
		var e modelEntry
		if json.Unmarshal(data, &e) == nil && (i == len(p.Models) || e.ID == id && cmp.Or(e.Type, "chat") == kind) {
			add(e.Headers)
		}
	}
	return headers
}
