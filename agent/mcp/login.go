package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"pier/agent/auth"
	"pier/runner"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// loginClient reaches authorisation servers, which an MCP server names, under the policy. The documents stand in for what discovery would fetch.
func (s *Set) loginClient(documents map[string][]byte) *http.Client {
	client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		for part, document := range documents {
			if strings.Contains(r.URL.Path, part) {
				header := http.Header{"Content-Type": {"application/json"}}
				return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(document)), Request: r}, nil
			}
		}
		if err := s.entrust(r.URL, ""); err != nil {
			return nil, err
		}
		reply, err := s.remote.Transport().RoundTrip(r)
		if err == nil {
			reply.Body = http.MaxBytesReader(nil, reply.Body, 1<<20)
		}
		return reply, err
	})}
	client.CheckRedirect = func(r *http.Request, via []*http.Request) error {
		if len(via) > 5 || via[0].Method != http.MethodGet {
			return http.ErrUseLastResponse // a code or a token must not follow it
		}
		return nil
	}
	return client
}

// Login signs in to a server. It calls show with the page for the browser, and also takes the address at which that ends from pasted.
func (s *Set) Login(ctx context.Context, name string, show func(address string), pasted <-chan string) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	if !c.server.SignsIn() {
		return fmt.Errorf("%s has no sign-in: that is for an HTTP server with no Authorization header and no auth", name)
	}
	back, _ := c.server.OAuth.callback() // Check has seen it
	redirect, err := auth.ListenFor(*back, show, pasted)
	if err != nil {
		return err
	}
	defer redirect.Close()
	notes, err := s.remote.Call(ctx, runner.Call{Tool: "mcp login", Command: c.server.Name}, func(ctx context.Context) error {
		return s.authorise(ctx, c.server, redirect)
	})
	if err != nil {
		return fmt.Errorf("the sign-in to %s failed: %w", name, s.explain(err, notes, nil))
	}
	return s.Disconnect(ctx, name)
}

func (s *Set) authorise(ctx context.Context, server Server, redirect *auth.Redirect) error {
	before, err := s.savedLogin(server)
	if err != nil {
		return err
	}
	documents, err := s.configuredMetadata(ctx, server)
	if err != nil {
		return err
	}
	var resource string
	config := &sdkauth.AuthorizationCodeHandlerConfig{
		Client: s.loginClient(documents), RedirectURL: redirect.URL, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func(offered []string) []string {
			return union(cmp.Or(server.OAuth.Scope, strings.Join(offered, " ")), before.Env["scope"])
		},
		AuthorizationCodeFetcher: func(ctx context.Context, args *sdkauth.AuthorizationArgs) (*sdkauth.AuthorizationResult, error) {
			// The host's opener would start whatever program another scheme belongs to.
			page, err := url.Parse(args.URL)
			if err != nil || !s.remote.Transport().Private(page) || !strings.HasPrefix(page.Scheme, "http") {
				return nil, errors.New("its sign-in page is not an https address")
			}
			resource = page.Query().Get("resource")
			answer, err := redirect.Visit(ctx, page)
			return &sdkauth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, err
		},
		NewTokenSource: func(_ context.Context, config *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			return oauth2.StaticTokenSource(token), s.logins().Set(ctx, s.loginKey(server), credential(config, token, resource))
		},
	}
	if o := server.OAuth; o.ClientID == "" {
		config.DynamicClientRegistrationConfig = &sdkauth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: cmp.Or(o.ClientName, "pier"), RedirectURIs: []string{redirect.URL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
	} else if config.PreregisteredClient = (&oauthex.ClientCredentials{ClientID: o.ClientID}); o.ClientSecret != "" {
		secret, err := s.resolve(ctx, server, o.ClientSecret)
		if err != nil {
			return fmt.Errorf("oauth.clientSecret: %w", err)
		}
		s.conceal(secret)
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: secret}
	}
	handler, err := sdkauth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	// The refusal of a request with no token says where to sign in.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	reply, err := config.Client.Do(request)
	if err != nil {
		return err
	}
	reply.Body.Close()
	if documents == nil {
		request.URL = s.resourceOf(ctx, *request.URL, reply.Header)
		if tokenURL := before.Env["tokenUrl"]; tokenURL != "" && before.ClientID == server.OAuth.ClientID {
			config.Client.Transport = onlyTo(tokenURL, server, config.Client.Transport)
		}
	}
	return handler.Authorize(ctx, request, &http.Response{StatusCode: http.StatusUnauthorized, Header: reply.Header, Body: http.NoBody})
}

// Logout removes a server's sign-in, and reports whether there was one.
func (s *Set) Logout(ctx context.Context, name string) (found bool, err error) {
	c, err := s.find(name)
	if err != nil {
		return false, err
	}
	if err := s.Disconnect(ctx, name); err != nil {
		return false, err
	}
	return s.logins().Delete(ctx, s.loginKey(c.server))
}
