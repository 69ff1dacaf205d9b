package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"pier/agent/auth"
)

// logins holds a credential for each sign-in, with all that renewing it needs in its Env.
func (s *Set) logins() auth.Store { return auth.Store(s.options.Home.Path("mcp-logins-v1.json")) }

// loginKey ties a sign-in to a name and an address, and a project's to that project, so that no entry can claim another's.
func (s *Set) loginKey(server Server) string {
	key := server.Name + " " + server.Transport()
	if !server.users() {
		key += " " + s.options.Root
	}
	return key
}

func (s *Set) savedLogin(server Server) (auth.Credential, error) {
	saved, err := s.logins().Load()
	return saved[s.loginKey(server)], err
}

// accessToken returns "" if there has been no sign-in.
func (s *Set) accessToken(ctx context.Context, server Server, rejected string) (string, error) {
	if rejected != "" {
		if err := s.logins().Expire(ctx, s.loginKey(server), rejected); err != nil {
			return "", server.needsLogin()
		}
	}
	login, err := s.savedLogin(server)
	if err != nil || !login.Expired() {
		return login.Access, err
	}
	login, err = s.logins().Fresh(ctx, s.loginKey(server), func(ctx context.Context, old auth.Credential) (auth.Credential, error) {
		if old.Refresh == "" {
			return old, server.needsLogin()
		}
		s.conceal(old.Refresh)
		style, _ := strconv.Atoi(old.Env["authStyle"]) // with 0, both are tried
		config := &oauth2.Config{
			ClientID: old.ClientID, ClientSecret: old.Env["clientSecret"], Scopes: strings.Fields(old.Env["scope"]),
			Endpoint: oauth2.Endpoint{TokenURL: old.Env["tokenUrl"], AuthStyle: oauth2.AuthStyle(style)},
		}
		// The protocol wants the resource in every token request. Only Exchange takes more parameters, and OAuth reads its empty code as absent.
		params := []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("grant_type", "refresh_token"), oauth2.SetAuthURLParam("refresh_token", old.Refresh)}
		if resource := old.Env["resource"]; resource != "" {
			params = append(params, oauth2.SetAuthURLParam("resource", resource))
		}
		token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, s.loginClient(nil)), "", params...)
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode < http.StatusTooManyRequests {
			return old, server.needsLogin()
		} else if err != nil {
			return old, fmt.Errorf("its sign-in could not be renewed: %w", err)
		}
		return credential(config, token, old.Env["resource"]), nil
	})
	return login.Access, err
}

func credential(config *oauth2.Config, token *oauth2.Token, resource string) auth.Credential {
	const never = 100 * 365 * 24 * time.Hour
	expiry := time.Now().Add(never)
	if !token.Expiry.IsZero() {
		expiry = token.Expiry.Add(-min(time.Until(token.Expiry)/2, 30*time.Second))
	}
	return auth.Credential{
		Type: auth.OAuth, Access: token.AccessToken, Refresh: token.RefreshToken, Expires: float64(expiry.UnixMilli()), ClientID: config.ClientID,
		Env: map[string]string{
			"clientSecret": config.ClientSecret, "scope": strings.Join(config.Scopes, " "), "resource": resource,
			"tokenUrl": config.Endpoint.TokenURL, "authStyle": strconv.Itoa(int(config.Endpoint.AuthStyle)),
		},
	}
}

// wantScope keeps the scopes that a server has found missing, for the next sign-in.
func (s *Set) wantScope(ctx context.Context, server Server, header http.Header) error {
	login, err := s.savedLogin(server)
	if err != nil || login.Env == nil {
		return err
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(header.Values("WWW-Authenticate")) // one that cannot be read names no scope
	for _, challenge := range challenges {
		login.Env["scope"] = fmt.Sprintf("%.2000s", strings.Join(union(login.Env["scope"], challenge.Params["scope"]), " "))
	}
	return s.logins().Set(ctx, s.loginKey(server), login)
}

func union(scopes ...string) []string {
	return slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(scopes, " "))))
}
