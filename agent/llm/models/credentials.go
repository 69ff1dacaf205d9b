package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"

	"pier/agent/auth"
	"pier/agent/llm"
	"pier/agent/llm/internal/adapter"
	"pier/agent/llm/internal/anthropic"
	"pier/internal/hostcmd"
)

// SetAPIKey gives a provider a key for this process. It comes before every other source, and is used as it is.
func (r *Registry) SetAPIKey(provider, key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.provider(provider); p != nil {
		r.keys[p.id] = key
	}
}

// Ready returns nil if a provider has credentials or needs none, and otherwise says how to give it some.
// It runs no command and sends nothing.
func (r *Registry) Ready(provider string) error {
	if _, err := r.Provider(provider); err != nil {
		return err
	}
	return r.check(r.provider(provider))
}

// A source is where a provider's key comes from. At most one of key, value and signIn is set.
type source struct {
	auth.Resolver
	key       string
	bearer    bool   // key goes in Authorization, whatever the API
	value     string // to be resolved
	file      string // that value is in
	signIn    *auth.Credential
	federated bool // a key is had for the workload's identity
}

// sourceOf takes the first of: SetAPIKey, auth.json, models.json, the environment.
func (r *Registry) sourceOf(p *provider) source {
	r.mu.Lock()
	defer r.mu.Unlock()
	saved := r.saved[p.id]
	s := source{Resolver: auth.Resolver{Host: hostcmd.Host{Project: r.config.Project}, Env: saved.Env}}
	switch {
	case r.keys[p.id] != "":
		s.key = r.keys[p.id]
	case saved.Type == auth.OAuth && (saved.TokenURL != "" || ownSignIn(p)):
		s.signIn, s.bearer = &saved, p.id == "azure"
	case saved.Key != "":
		s.value, s.file = saved.Key, "auth.json"
	case p.APIKey != "":
		s.value, s.file = p.APIKey, "models.json"
	case p.id == "anthropic" && s.Getenv(p.keyVar) == "":
		s.key, s.bearer = s.Getenv("ANTHROPIC_AUTH_TOKEN"), true
		s.federated = s.key == "" && anthropic.Federates(s.Getenv)
	case p.keyVar != "":
		s.key = s.Getenv(p.keyVar)
	}
	return s
}

// ownSignIn is false where a saved sign-in was issued to another program, whose identity pier would have to assume.
func ownSignIn(p *provider) bool {
	_, signsIn := auth.SignInFor(p.id)
	return signsIn
}

func (s source) failed(p *provider, err error) error {
	return fmt.Errorf("the key for %s in %s: %w", p.id, s.file, err)
}

func (r *Registry) check(p *provider) error {
	s := r.sourceOf(p)
	switch {
	case s.value != "" && !auth.IsCommand(s.value):
		if _, err := s.Expand(s.value); err != nil {
			return s.failed(p, err)
		}
	case s.key != "", s.value != "", s.signIn != nil, s.federated, p.keyVar == "", hasCloudIdentity(p, s):
	// A gateway in front of a built-in provider may take its credential in a header of its own.
	case p.BaseURL != "" && len(p.Headers) > 0:
	default:
		return fmt.Errorf("no key for %s: set %s, or run `pier auth login %s`", p.id, p.keyVar, p.id)
	}
	if p.api == "" || len(p.defined) > 0 {
		return nil
	}
	_, err := address(p.adopt(plainModel(p.builtin, "")), s.Resolver)
	return err
}

// hasCloudIdentity reports whether the environment points at credentials that the cloud's own library can find.
func hasCloudIdentity(p *provider, s source) bool {
	var names []string
	switch p.api {
	case llm.GoogleVertex:
		names = []string{"GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"}
	case llm.BedrockConverse:
		names = []string{
			"AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE",
			"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return s.Getenv(name) != "" })
}

// A Key is a provider's credential, ready to send. Value is empty if the provider needs none or the cloud signs for it.
type Key struct {
	Value string
	Type  string // auth.APIKey or auth.OAuth
}

// Key resolves a provider's credential, running its command if it has one. With refresh, it renews an expired sign-in.
func (r *Registry) Key(ctx context.Context, provider string, refresh bool) (Key, error) {
	if err := r.Ready(provider); err != nil {
		return Key{}, err
	}
	p := r.provider(provider)
	s := r.sourceOf(p)
	if s.signIn != nil && !refresh {
		return Key{s.signIn.Access, auth.OAuth}, nil
	}
	return r.key(ctx, p, s)
}

func (r *Registry) key(ctx context.Context, p *provider, s source) (Key, error) {
	if s.federated {
		token, err := r.federation.Token(ctx, r.http, cmp.Or(p.BaseURL, p.baseURL), s.Getenv)
		return Key{token, auth.OAuth}, err
	}
	if s.signIn != nil {
		token, err := r.token(ctx, p, *s.signIn)
		return Key{token, auth.OAuth}, err
	}
	r.mu.Lock()
	key := cmp.Or(s.key, r.commands[s.value])
	r.mu.Unlock()
	if key != "" || s.value == "" {
		return Key{key, auth.APIKey}, nil
	}
	key, err := s.Resolve(ctx, s.value)
	if err != nil {
		return Key{}, s.failed(p, err)
	}
	if s.file == "auth.json" && auth.IsCommand(s.value) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.commands[s.value] = key
	}
	return Key{key, auth.APIKey}, nil
}

func (r *Registry) token(ctx context.Context, p *provider, saved auth.Credential) (string, error) {
	if !saved.Expired() {
		return saved.Access, nil
	}
	signIn, _ := auth.SignInFor(p.id)
	renew := signIn.Renew
	if saved.TokenURL != "" {
		renew = auth.RenewDevice
	}
	fresh, err := r.store.Fresh(ctx, p.id, renew)
	if err != nil {
		err = fmt.Errorf("cannot renew the sign-in to %s: %w (run `pier auth login %s`)", p.id, err, p.id)
		if refused, ok := errors.AsType[*auth.RefusedError](err); ok && refused.Status >= http.StatusTooManyRequests {
			err = &llm.Error{Message: err.Error(), Retryable: true, Err: err}
		}
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.saved[p.id] = fresh
	return fresh.Access, nil
}

// A password manager's command often prints notes after the secret.
var errNotOneLine = errors.New("it holds a line break or a control character")

// authorize resolves the key and headers for one request.
func (r *Registry) authorize(ctx context.Context, p *provider, headers map[string]string) (adapter.Credentials, error) {
	s := r.sourceOf(p)
	key, err := r.key(ctx, p, s)
	if err != nil {
		return adapter.Credentials{}, err
	}
	if !httpguts.ValidHeaderFieldValue(key.Value) {
		return adapter.Credentials{}, fmt.Errorf("the key for %s: %w", p.id, errNotOneLine)
	}
	c := adapter.Credentials{Key: key.Value, Subscription: key.Type == auth.OAuth && p.id == "openai", Headers: map[string]string{}}
	if s.federated {
		c.Beta = anthropic.FederationBeta
	}
	switch {
	case c.Key == "":
	case p.id == "cloudflare-ai-gateway":
		// The gateway would pass Authorization on to the model's own provider.
		c.Headers["cf-aig-authorization"], c.Key = "Bearer "+c.Key, ""
	case s.bearer:
		c.Headers["authorization"], c.Key = "Bearer "+c.Key, ""
	case p.AuthHeader:
		c.Headers["authorization"] = "Bearer " + c.Key
	}
	for name, value := range headers {
		if c.Headers[name], err = s.Resolve(ctx, value); err == nil && !httpguts.ValidHeaderFieldValue(c.Headers[name]) {
			err = errNotOneLine
		}
		if err != nil {
			return c, fmt.Errorf("the header %s for %s in models.json: %w", name, p.id, err)
		}
	}
	return c, nil
}
