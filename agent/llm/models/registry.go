// Package models finds a model by name and makes the client for it.
//
// Models come from models.json and from a built-in catalogue, which is loaded only when the file cannot answer.
// Only files under PIER_HOME are read: a project never chooses an address, a key or a command.
package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"pier/agent/auth"
	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/agent/llm/internal/anthropic"
	"pier/internal/home"
	"pier/policy"
)

// ErrNone means that no provider has credentials.
var ErrNone = errors.New("no model to use")

// Config sets up a Registry.
type Config struct {
	Home home.Dir
	// Project is the project's root, if there is one. A command that prints a key takes no program from it.
	Project string
	// IdleTimeout is how long a provider may send nothing: five minutes if 0, and for ever if negative.
	IdleTimeout time.Duration
}

// A Registry knows the models and their credentials. It is safe for concurrent use.
type Registry struct {
	config     Config
	providers  []*provider
	store      auth.Store
	http       *http.Client
	catalogue  func() catalogue
	federation anthropic.Federation
	rules      atomic.Pointer[policy.Policy]

	mu       sync.Mutex
	saved    map[string]auth.Credential
	keys     map[string]string // from SetAPIKey, by provider
	commands map[string]string // the output of auth.json's commands, which run once
}

type provider struct {
	builtin // has only an id if the provider is the user's own
	settings[json.RawMessage]
	defined []llm.Model // in models.json
}

// Open reads models.json and auth.json.
func Open(config Config) (*Registry, error) {
	if config.IdleTimeout < 0 {
		config.IdleTimeout = math.MaxInt64
	}
	config.IdleTimeout = cmp.Or(config.IdleTimeout, 5*time.Minute)
	r := &Registry{
		config: config, store: auth.StoreIn(config.Home), http: adapter.NewHTTPClient(),
		catalogue: sync.OnceValue(loadCatalogue), keys: map[string]string{}, commands: map[string]string{},
	}
	for _, b := range builtins() {
		r.providers = append(r.providers, &provider{builtin: b})
	}
	var err error
	if r.saved, err = r.store.Load(); err != nil {
		return nil, err
	}
	if err := r.readFile(config.Home.Path("models.json")); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Registry) provider(id string) *provider {
	if id == string(llm.AzureResponses) { // its former name
		id = "azure"
	}
	for _, p := range r.providers {
		if strings.EqualFold(p.id, id) {
			return p
		}
	}
	return nil
}

// Providers lists the ids of all providers, in the order in which they are tried as the default.
func (r *Registry) Providers() (ids []string) {
	for _, p := range r.providers {
		ids = append(ids, p.id)
	}
	return ids
}

// Local reports whether a provider is one of the built-in servers on this machine, which need no key and list no models.
func (r *Registry) Local(id string) bool {
	p := r.provider(id)
	return p != nil && p.api != "" && p.keyVar == ""
}

// Provider returns a provider's id as the registry spells it, or an error that lists the providers.
func (r *Registry) Provider(name string) (string, error) {
	if p := r.provider(name); p != nil {
		return p.id, nil
	}
	ids := slices.Sorted(slices.Values(r.Providers()))
	if strings.EqualFold(name, "openai-codex") {
		return "", errors.New("pier has no provider openai-codex: for a ChatGPT plan, run `pier auth login openai` and use the provider openai")
	}
	return "", errors.New(`unknown provider "` + name + `" (add it to models.json, or use one of ` + strings.Join(ids, ", ") + ")")
}

// modelsOf returns a provider's models: the user's, then the catalogue's with the preferred one first.
func (r *Registry) modelsOf(p *provider) []llm.Model {
	models := slices.Clone(p.defined)
	if p.keyVar == "" {
		return models
	}
	for _, m := range r.catalogue().modelsOf(p.builtin) {
		if _, replaced := withID(p.defined, m.ID); !replaced {
			models = append(models, p.override(p.adopt(m)))
		}
	}
	return models
}

func withID(models []llm.Model, id string) (llm.Model, bool) {
	i := slices.IndexFunc(models, func(m llm.Model) bool { return m.ID == id })
	if i < 0 {
		i = slices.IndexFunc(models, func(m llm.Model) bool { return strings.EqualFold(m.ID, id) })
	}
	if i < 0 {
		return llm.Model{}, false
	}
	return models[i], true
}

func (r *Registry) listed(p *provider, id string) (llm.Model, bool) {
	if m, ok := withID(p.defined, id); ok {
		return m, true
	}
	return withID(r.modelsOf(p), id)
}

// unlisted describes a model of which only the id is known, as any newer than the catalogue is.
func (r *Registry) unlisted(p *provider, id string) llm.Model {
	b := p.builtin
	if b.api == "" && len(p.defined) > 0 {
		b.api, b.baseURL = p.defined[0].API, p.defined[0].BaseURL
	}
	b.api = cmp.Or(p.API, b.api)
	if b.keyVar == "" {
		return p.override(p.adopt(plainModel(b, id)))
	}
	return p.override(p.adopt(r.catalogue().guess(b, id)))
}

// Find returns the model with exactly this id, as a session or the settings name it.
// A built-in provider has every id, since its models change faster than the catalogue.
func (r *Registry) Find(provider, id string) (llm.Model, bool) {
	p := r.provider(provider)
	if p == nil || id == "" {
		return llm.Model{}, false
	}
	if m, ok := r.listed(p, id); ok || p.api == "" {
		return m, ok
	}
	return r.unlisted(p, id), true
}

// Available returns the models whose providers have credentials or need none.
func (r *Registry) Available() []llm.Model {
	var models []llm.Model
	for _, p := range r.providers {
		if r.check(p) == nil {
			models = append(models, r.permitted(r.modelsOf(p))...)
		}
	}
	return models
}

// Default returns the first usable model in models.json, or else the preferred one of the first provider with credentials.
func (r *Registry) Default() (llm.Model, error) {
	var refusal error
	for _, p := range r.providers {
		if r.check(p) != nil {
			continue
		}
		if len(p.defined) > 0 && r.permit(p.defined[0]) == nil {
			return p.defined[0], nil
		}
		all := r.modelsOf(p)
		if models := r.permitted(all); len(models) > 0 {
			return models[0], nil
		} else if len(all) > 0 && refusal == nil {
			refusal = r.permit(all[0])
		}
	}
	if refusal != nil {
		return llm.Model{}, fmt.Errorf("%w: %w", ErrNone, refusal)
	}
	if first := r.providers[0]; len(first.defined) > 0 {
		return llm.Model{}, r.check(first)
	}
	return llm.Model{}, fmt.Errorf("%w: set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, "+
		"run `pier auth login PROVIDER`, or name a local model, as in --model ollama/qwen3", ErrNone)
}
