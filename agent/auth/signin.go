package auth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"pier/internal/bounded"
)

// A SignIn is a provider's browser sign-in. pier has one only where it needs no client id issued to another product.
type SignIn struct {
	Provider string // "openai" or "openrouter"
	Server   string // the origin of the provider's sign-in pages
	Callback string // the loopback address that the browser comes back to
	HTTP     *http.Client

	byCode bool
}

// ByCode returns the form of the sign-in in which the browser, on any device, ends by showing a code to paste.
func (s SignIn) ByCode() (_ SignIn, offered bool) {
	s.byCode = s.Provider == "openrouter"
	return s, s.byCode
}

// SignInFor returns a provider's sign-in, if it has one.
func SignInFor(provider string) (SignIn, bool) {
	client := newHTTPClient()
	switch provider {
	case "openai":
		return SignIn{Provider: provider, Server: "https://auth.openai.com", Callback: "127.0.0.1:1455", HTTP: client}, true
	case "openrouter":
		return SignIn{Provider: provider, Server: "https://openrouter.ai", Callback: "127.0.0.1:0", HTTP: client}, true
	}
	return SignIn{}, false
}

// Run signs in and saves the result. show is given the address for the browser. Where the browser cannot reach
// this machine, the user pastes the address at which it ends, and that arrives on pasted.
func (s SignIn) Run(ctx context.Context, store Store, show func(address string), pasted <-chan string) error {
	flow := s.openRouter
	if s.Provider == "openai" {
		flow = s.chatGPT
	}
	back, err := listen(s.Callback, show, pasted)
	if err != nil {
		return err
	}
	defer back.close()
	credential, err := flow(ctx, store, back)
	if err != nil {
		return err
	}
	return store.Set(context.WithoutCancel(ctx), s.Provider, credential)
}

func (s SignIn) openRouter(ctx context.Context, _ Store, back *callback) (Credential, error) {
	verifier := oauth2.GenerateVerifier()
	query := url.Values{"key_label": {"pier"}, "code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"}}
	var answer url.Values
	var err error
	if s.byCode {
		answer, err = back.askForCode(ctx, s.Server+"/auth?"+query.Encode())
	} else {
		// OpenRouter returns no state, so the path is what another page cannot guess.
		redirect := back.origin + "/callback/" + rand.Text()
		query.Set("callback_url", redirect)
		answer, err = back.visit(ctx, s.Server+"/auth?"+query.Encode(), redirect, "")
	}
	if err != nil {
		return Credential{}, err
	}
	body, err := json.Marshal(map[string]string{"code": answer.Get("code"), "code_verifier": verifier, "code_challenge_method": "S256"})
	if err != nil {
		return Credential{}, err
	}
	reply, err := s.post(ctx, "/api/v1/auth/keys", "application/json", body)
	key := reply.Get("key").Str
	if err == nil && key == "" {
		err = errors.New("OpenRouter's answer holds no key")
	}
	return Credential{Type: OAuth, Access: key, Expires: never}, err
}

const (
	openAIResource = "https://api.openai.com/v1"
	planScope      = "chatgpt.tokens.use.direct"
)

// chatGPT registers as it signs in: OpenAI issues a client id to each installation of any agent.
func (s SignIn) chatGPT(ctx context.Context, store Store, back *callback) (Credential, error) {
	host, err := store.installation()
	if err != nil {
		return Credential{}, err
	}
	verifier, state, redirect := oauth2.GenerateVerifier(), rand.Text(), back.origin+"/auth/callback"
	query := url.Values{
		"client_id": {"dynamic_agent_client"}, "agent_name_hint": {"pier"}, "ext_agent_host_id": {host.URN()},
		"response_type": {"code"}, "redirect_uri": {redirect}, "resource": {openAIResource},
		"scope": {"openid profile email offline_access resource.invoke " + planScope}, "state": {state}, "nonce": {rand.Text()},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	answer, err := back.visit(ctx, s.Server+"/api/accounts/authorize?"+query.Encode(), redirect, state)
	if err != nil {
		return Credential{}, err
	}
	if answer.Get("client_id") == "" {
		return Credential{}, errors.New("OpenAI issued no client id")
	}
	return s.token(ctx, Credential{Type: OAuth, ClientID: answer.Get("client_id")}, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {redirect},
	})
}

// Renew exchanges a credential's refresh token for new tokens.
func (s SignIn) Renew(ctx context.Context, old Credential) (Credential, error) {
	if s.Provider != "openai" || old.Refresh == "" || old.ClientID == "" {
		return old, errors.New("it has expired")
	}
	return s.token(ctx, old, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.Refresh}})
}

// token calls OpenAI's token endpoint. Package oauth2 cannot name a resource when it refreshes.
func (s SignIn) token(ctx context.Context, c Credential, form url.Values) (Credential, error) {
	form.Set("client_id", c.ClientID)
	form.Set("resource", openAIResource)
	reply, err := s.post(ctx, "/api/accounts/oauth/token", "application/x-www-form-urlencoded", []byte(form.Encode()))
	if err != nil {
		return c, err
	}
	if c.Access = reply.Get("access_token").Str; c.Access == "" {
		return c, errors.New("OpenAI's answer holds no token")
	}
	if scope := reply.Get("scope"); scope.Exists() && !slices.Contains(strings.Fields(scope.Str), planScope) {
		return c, errors.New("the account did not allow the use of its ChatGPT plan")
	}
	if next := reply.Get("refresh_token").Str; next != "" {
		c.Refresh = next
	}
	c.Expires = renewalTime(time.Duration(cmp.Or(reply.Get("expires_in").Int(), 3600)) * time.Second) // OAuth lets a server leave it out
	return c, nil
}

// A RefusedError is a sign-in server's refusal.
type RefusedError struct {
	Status int
	Reason string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the provider answered %d %.300s", e.Status, e.Reason)
}

func (s SignIn) post(ctx context.Context, path, contentType string, body []byte) (gjson.Result, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Server+path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	req.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {"pier"}}
	res, err := s.HTTP.Do(req)
	if err != nil {
		return gjson.Result{}, err
	}
	defer res.Body.Close()
	data, err := bounded.ReadAll(res.Body, 1<<20)
	reply := gjson.ParseBytes(data)
	if res.StatusCode != http.StatusOK {
		reason := reply.Get("error.message").Str + reply.Get("error").Str + " " + reply.Get("error_description").Str
		err = &RefusedError{res.StatusCode, strings.TrimSpace(reason)}
	}
	return reply, err
}

// installation returns the random id by which OpenAI lists this installation in the user's account.
func (s Store) installation() (uuid.UUID, error) {
	path := string(s) + ".id"
	if data, err := bounded.ReadFile(path, 1<<10); err == nil {
		if id, err := uuid.ParseBytes(bytes.TrimSpace(data)); err == nil {
			return id, nil
		}
	}
	id := uuid.New()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return id, err
	}
	return id, os.WriteFile(path, []byte(id.String()+"\n"), 0o600)
}
