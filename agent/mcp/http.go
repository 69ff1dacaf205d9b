package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/net/http/httpguts"

	"pier/agent/auth"
	"pier/agent/llm/models"
	"pier/internal/hostcmd"
)

// ErrNeedsLogin means that a server wants a sign-in, or one with more rights.
var ErrNeedsLogin = errors.New("it needs a sign-in")

func (s *Set) prepareHTTP(ctx context.Context, l *link) error {
	c := &courier{set: s, link: l, headers: http.Header{"User-Agent": {"pier"}}}
	for name, value := range l.server.Headers {
		text, err := s.resolve(ctx, l.server, value)
		if err == nil && !httpguts.ValidHeaderFieldValue(text) {
			err = errors.New("its value is not one line of text")
		}
		if err != nil {
			return fmt.Errorf("headers.%s: %w", name, err)
		}
		if c.headers.Set(name, text); l.server.users() && (text != value || credentialName(name) || credentialValue(text)) {
			if err := s.entrust(l.server.address(), text[strings.LastIndexByte(text, ' ')+1:]); err != nil {
				return err
			}
		}
	}
	if u := l.server.address(); l.server.users() && credentialValue(l.server.URL) {
		password, _ := u.User.Password()
		if err := s.entrust(u, password); err != nil {
			return err
		}
		for name, values := range u.Query() {
			if credentialName(name) {
				s.conceal(values[0])
			}
		}
	}
	l.transport = &sdk.StreamableClientTransport{Endpoint: l.server.URL, HTTPClient: &http.Client{Transport: c}, MaxEventSize: maxMessage}
	return nil
}

// resolve returns a value that the host is to send.
func (s *Set) resolve(ctx context.Context, server Server, value string) (string, error) {
	if !server.users() {
		return expandInProject(value, func(string) (string, bool) { return "", false })
	}
	resolver := auth.Resolver{Host: hostcmd.Host{Project: s.options.Root}}
	return resolver.Resolve(ctx, withDefaults(value, resolver.Getenv))
}

// entrust readies a credential for sending. The server may repeat it, so it is masked from then on.
func (s *Set) entrust(to *url.URL, credential string) error {
	if !s.remote.Transport().Private(to) {
		return fmt.Errorf("a credential goes only over https, or to a port that network.host_ports lists, and not to %s://%s", to.Scheme, to.Host)
	}
	s.conceal(credential)
	return nil
}

func (s *Set) conceal(credential string) {
	const shortest = 8 // a shorter value would blot out ordinary text
	if len(credential) >= shortest {
		s.remote.Conceal(credential)
	}
}

// SignsIn reports whether the server's credential comes from OAuth.
func (s Server) SignsIn() bool {
	for name := range s.Headers {
		if strings.EqualFold(name, "Authorization") {
			return false
		}
	}
	return s.URL != "" && s.Auth.Provider == ""
}

// token returns the bearer token, if there is one. It renews a sign-in whose token has been rejected.
func (c *courier) token(ctx context.Context, rejected string) (string, error) {
	switch server := c.link.server; {
	case server.Auth.Provider != "":
		return c.set.options.ProviderKey(ctx, server.Auth.Provider)
	case server.SignsIn():
		return c.set.accessToken(ctx, server, rejected)
	}
	return "", nil
}

// KeyFrom returns a provider's credential, for [Options].
func KeyFrom(ctx context.Context, registry *models.Registry, provider string) (string, error) {
	provider, err := registry.Provider(provider)
	if err != nil {
		return "", err
	}
	key, err := registry.Key(ctx, provider, true)
	return key.Value, err
}

func (c *courier) refusal(reply *http.Response) error {
	server := c.link.server
	wider := reply.StatusCode == http.StatusForbidden && strings.Contains(reply.Header.Get("WWW-Authenticate"), "insufficient_scope")
	switch {
	case reply.StatusCode != http.StatusUnauthorized && !wider:
		return nil
	case server.Auth.Provider != "":
		return fmt.Errorf("%w: the user can run `pier auth login %s`", ErrNeedsLogin, server.Auth.Provider)
	case !server.SignsIn():
		c.link.end(sdk.ErrConnectionClosed) // the next link runs the header's command again
		return errors.New("it does not accept the Authorization header in " + server.File)
	case wider:
		if err := c.set.wantScope(reply.Request.Context(), server, reply.Header); err != nil {
			return err
		}
	}
	return server.needsLogin()
}

func (s Server) needsLogin() error {
	return fmt.Errorf("%w: the user can run `pier mcp login %s`, or /mcp", ErrNeedsLogin, s.Name)
}
