package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"pier/agent/auth"
	"pier/policy"
)

// An Entry is one server in mcp.json.
type Entry struct {
	Type string `json:"type,omitempty"`

	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	// SecretHosts, which is pier's own, lists the hosts that may receive the secrets in Env and Args.
	SecretHosts []string `json:"secretHosts,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	OAuth   OAuth             `json:"oauth,omitzero"`
	Auth    struct {
		Provider string `json:"provider"`
	} `json:"auth,omitzero"`

	Description  string        `json:"description,omitempty"`
	Enabled      *bool         `json:"enabled,omitempty"`
	Disabled     bool          `json:"disabled,omitempty"` // as other clients write it
	Timeout      float64       `json:"timeout,omitempty"`  // seconds
	Protocol     string        `json:"protocol,omitempty"`
	Exposure     Exposure      `json:"exposure,omitempty"`
	ToolExposure exposureRules `json:"toolExposure,omitempty"`
}

// OAuth is what a sign-in needs beyond what the server tells.
type OAuth struct {
	ClientID           string `json:"clientId,omitempty"`
	ClientSecret       string `json:"clientSecret,omitempty"`
	ClientName         string `json:"clientName,omitempty"`
	ClientRegistration string `json:"clientRegistration,omitempty"`
	CallbackPort       uint16 `json:"callbackPort,omitempty"`
	CallbackURL        string `json:"callbackUrl,omitempty"`
	Scope              string `json:"scope,omitempty"`
	MetadataURL        string `json:"authServerMetadataUrl,omitempty"`
}

// An Exposure says how the model reaches a tool.
type Exposure string

// The exposures.
const (
	Codemode Exposure = "codemode" // from a script, or by search
	Deferred Exposure = "deferred" // by search
	Direct   Exposure = "direct"
	Hidden   Exposure = "hidden"
)

// UnmarshalText refuses an unknown exposure.
func (e *Exposure) UnmarshalText(text []byte) error {
	if *e = Exposure(bytes.ToLower(text)); *e == "codemode-deferred" {
		*e = Codemode
	}
	if !slices.Contains([]Exposure{Codemode, Deferred, Direct, Hidden}, *e) {
		return fmt.Errorf("unknown exposure %q (use codemode, deferred, direct or hidden)", text)
	}
	return nil
}

type exposureRule struct {
	pattern  string
	exposure Exposure
}

// exposureRules keeps the order of the file, in which the first pattern that matches decides.
type exposureRules []exposureRule

func (rules *exposureRules) UnmarshalJSON(data []byte) (err error) {
	object := gjson.ParseBytes(data)
	if !object.IsObject() && object.Type != gjson.Null {
		return errors.New("toolExposure must be an object")
	}
	for pattern, value := range object.ForEach {
		rule := exposureRule{pattern: pattern.Str}
		if object.IsObject() {
			err = cmp.Or(err, rule.exposure.UnmarshalText([]byte(value.String())))
			*rules = append(*rules, rule)
		}
	}
	if len(*rules) > maxTools {
		return fmt.Errorf("toolExposure has more than %d entries", maxTools)
	}
	return err
}

func (e Entry) exposureOf(tool string) Exposure {
	i := slices.IndexFunc(e.ToolExposure, func(r exposureRule) bool { return r.pattern == tool })
	if i < 0 {
		i = slices.IndexFunc(e.ToolExposure, func(r exposureRule) bool { return policy.MatchStars(r.pattern, tool) })
	}
	if i < 0 || tool == "" {
		return e.Exposure
	}
	return e.ToolExposure[i].exposure
}

// address is nil for a stdio server.
func (e Entry) address() *url.URL {
	if u, err := url.Parse(e.URL); err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return u
	}
	return nil
}

func (e Entry) timeout(usual time.Duration) time.Duration {
	return max(cmp.Or(time.Duration(min(e.Timeout, 1e9)*float64(time.Second)), usual), time.Millisecond)
}

const (
	statelessProtocol = "2026-07-28"
	maxSettings       = 500
)

// Check refuses an entry that cannot be used, or that says more than its file may.
func (s Server) Check() error {
	kind := strings.ToLower(s.Type)
	switch {
	case !regexp.MustCompile(`^[\w-]{1,100}$`).MatchString(s.Name):
		return errors.New("a name may hold only letters, digits, _ and -")
	case kind == "sse":
		return errors.New("the old SSE transport is not supported; most such servers also answer at /mcp, with the type http")
	case (s.Command == "") == (s.URL == ""):
		return errors.New(`it needs either "command" or "url"`)
	case s.Command != "" && kind != "" && kind != "stdio", s.URL != "" && !slices.Contains([]string{"", "http", "streamable-http"}, kind):
		return fmt.Errorf(`the type %q does not fit: use stdio with "command", or http with "url"`, s.Type)
	case len(s.Args)+len(s.Env)+len(s.Headers)+len(s.SecretHosts) > maxSettings:
		return fmt.Errorf("it has more than %d args, env, headers and secretHosts", maxSettings)
	case s.Timeout < 0:
		return errors.New("timeout must be a positive number of seconds")
	case !slices.Contains([]string{"", "auto", statelessProtocol}, s.Protocol):
		return fmt.Errorf("protocol must be auto or %s", statelessProtocol)
	case s.URL != "" && s.address() == nil:
		return errors.New("url must be a whole http or https address, and no variable is expanded in it")
	}
	for name := range s.Headers {
		if !httpguts.ValidHeaderFieldName(name) || strings.EqualFold(name, "Host") {
			return fmt.Errorf("%q cannot be set as a header", name)
		}
	}
	for name := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("%q cannot be the name of a variable", name)
		}
	}
	for _, host := range s.SecretHosts {
		text, _ := json.Marshal(host) // a string always encodes
		if policy.Check("", fmt.Appendf(nil, "secrets: {S: {from: $S, hosts: [%s]}}", text), policy.User) != nil {
			return fmt.Errorf("secretHosts: %q is not a host, as network.allow would name it", host)
		}
	}
	_, err := s.OAuth.callback()
	if err == nil && !s.users() {
		err = s.checkUntrusted()
	}
	return err
}

// checkUntrusted keeps a repository from having the host run a command, read a variable or send a credential.
func (s Server) checkUntrusted() error {
	const remedy = "; copy the entry to your own mcp.json to allow that"
	if s.Auth.Provider != "" || s.SecretHosts != nil {
		return errors.New("a project cannot use auth or secretHosts" + remedy)
	}
	fromHost := append(slices.Collect(maps.Values(s.Headers)), s.OAuth.ClientSecret)
	if slices.ContainsFunc(slices.AppendSeq(fromHost, maps.Values(s.Env)), auth.IsCommand) {
		return errors.New("a project cannot run a !command on the host" + remedy)
	}
	for _, value := range fromHost {
		if _, err := expandInProject(value, func(string) (string, bool) { return "", false }); err != nil {
			return fmt.Errorf("%w%s", err, remedy)
		}
	}
	return nil
}

func (s Server) checkOverride(base Server) error {
	rest := s.Entry
	rest.Enabled, rest.Disabled, rest.Exposure, rest.ToolExposure = nil, false, "", nil
	if !reflect.ValueOf(rest).IsZero() {
		return errors.New(`with no "command" or "url", it can set only enabled, exposure and toolExposure`)
	}
	if s.Enabled != nil && *s.Enabled && !base.On() {
		return fmt.Errorf("a project cannot turn on a server that %s has turned off", base.File)
	}
	return nil
}

// callback returns where the browser comes back to.
func (o OAuth) callback() (*url.URL, error) {
	u, err := url.Parse(cmp.Or(o.CallbackURL, "http://127.0.0.1/callback"))
	switch {
	case !slices.Contains([]string{"", "auto", "dcr"}, o.ClientRegistration):
		return nil, errors.New("oauth.clientRegistration must be auto or dcr: pier has no client ID metadata document")
	case err != nil || u.Scheme != "http" || u.RawQuery != "" || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()):
		return nil, errors.New("oauth.callbackUrl must be an http address on localhost, 127.0.0.1 or [::1], with no query")
	case u.Port() == "" && o.CallbackPort != 0:
		u.Host += fmt.Sprint(":", o.CallbackPort)
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}
