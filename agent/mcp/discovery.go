package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/tidwall/gjson"
)

const resourceMetadata = "/.well-known/oauth-protected-resource"

// resourceOf returns the address under which a server's metadata describes it. The SDK takes only metadata for the very address
// that it is given, but servers leave out a query or a last slash, or name their origin.
func (s *Set) resourceOf(ctx context.Context, own url.URL, refusal http.Header) *url.URL {
	var places []string
	challenges, _ := oauthex.ParseWWWAuthenticate(refusal.Values("WWW-Authenticate")) // the SDK reports one that cannot be read
	for _, challenge := range challenges[:min(len(challenges), 5)] {
		if place := challenge.Params["resource_metadata"]; place != "" {
			places = append(places, place)
		}
	}
	for _, path := range []string{own.Path, ""} {
		place := own
		place.Path = resourceMetadata + path
		places = append(places, place.String())
	}
	for _, place := range places {
		document, _ := s.fetch(ctx, place) // there are other places
		named, err := url.Parse(gjson.GetBytes(document, "resource").Str)
		if err == nil && named.Scheme == own.Scheme && named.Host == own.Host && strings.HasPrefix(own.Path+"/", strings.TrimSuffix(named.Path, "/")+"/") {
			return named
		}
	}
	own.User, own.RawQuery = nil, ""
	return &own
}

func (s *Set) fetch(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	reply, err := s.loginClient(nil).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	return io.ReadAll(reply.Body)
}

// configuredMetadata returns the documents that lead discovery to oauth.authServerMetadataUrl, if that is set.
func (s *Set) configuredMetadata(ctx context.Context, server Server) (map[string][]byte, error) {
	if server.OAuth.MetadataURL == "" {
		return nil, nil
	}
	document, err := s.fetch(ctx, server.OAuth.MetadataURL)
	var metadata struct{ Issuer string }
	if err == nil && (json.Unmarshal(document, &metadata) != nil || metadata.Issuer == "") {
		err = errors.New("it names no issuer")
	}
	if err != nil {
		return nil, fmt.Errorf("oauth.authServerMetadataUrl: %w", err)
	}
	resource, err := json.Marshal(oauthex.ProtectedResourceMetadata{Resource: server.URL, AuthorizationServers: []string{metadata.Issuer}})
	return map[string][]byte{resourceMetadata: resource, "/.well-known/oauth-authorization-server": document}, err
}

// onlyTo keeps a client that the user registered with one authorisation server from another, which the MCP server has come to name.
func onlyTo(tokenURL string, server Server, next http.RoundTripper) roundTripFunc {
	return func(r *http.Request) (*http.Response, error) {
		if known, err := url.Parse(tokenURL); err == nil && r.Method == http.MethodPost && r.URL.Host != known.Host {
			return nil, fmt.Errorf("its authorisation server was %s, and oauth.clientId is not sent to another; if the change is right, run `pier mcp logout %s` first", known.Host, server.Name)
		}
		return next.RoundTrip(r)
	}
}
