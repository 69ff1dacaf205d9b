package egress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pier/policy"
)

// errNoLogin means that neither gh nor git on the host has a login for a host.
var errNoLogin = errors.New("the host has no gh or git login for it")

// A Login is the user's own login for a git host. It holds the credential, and shows nothing of it.
type Login struct{ secret secret }

// HasSecret reports whether a secret is already meant for HTTPS to a host, so that there is no need to offer a login.
func (p *Proxy) HasSecret(host string) bool { return len(p.secretsFor(target{host, 443})) > 0 }

// FindLogin looks for the user's login for a host, such as "github.com", with `gh auth token` and then
// `git credential fill`. Neither runs in the project. The sandbox gains nothing until [Proxy.ShareLogin].
func (p *Proxy) FindLogin(ctx context.Context, host string) (Login, error) {
	host, err := policy.NormalizeHost(host)
	if err != nil {
		return Login{}, err
	}
	user, token, err := p.hostLogin(ctx, host)
	if err != nil {
		return Login{}, fmt.Errorf("%s: %w", host, err)
	}
	p.vault.learn(token)
	definition := policy.Secret{Hosts: []string{policy.HostRule(host, 443)}}
	if definition.Name = "GH_TOKEN"; host == "github.com" {
		definition.Hosts = append(definition.Hosts, "api.github.com", "uploads.github.com")
	} else {
		definition.Name = "GIT_TOKEN_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_", ":", "_").Replace(host))
	}
	definition.Rule = policy.Rule{Section: "secrets", Pattern: definition.Name, Layer: policy.User, File: "the user's login", RunOnly: true}
	login := newSecret(definition, &source{value: token, fetches: 1, fetch: func(ctx context.Context) (string, error) {
		_, token, err := p.hostLogin(ctx, host)
		return token, err
	}})
	if user != "" {
		login.user = user
	}
	return Login{login}, nil
}

// ShareLogin makes a login a secret for the rest of this run: from the next [Proxy.Env] on, git and gh in the sandbox
// use its placeholder. It does not allow the host.
func (p *Proxy) ShareLogin(login Login) {
	v := &p.vault
	v.mu.Lock()
	defer v.mu.Unlock()
	v.added = append(slices.DeleteFunc(v.added, func(s secret) bool { return s.Name == login.secret.Name }), login.secret)
	v.policy = nil
}

func (p *Proxy) hostLogin(ctx context.Context, host string) (user, token string, err error) {
	// For a host that it does not know, gh prints $GH_ENTERPRISE_TOKEN, and a repository can name any host.
	if host == "github.com" {
		if token, err := p.host.Output(ctx, "", "gh", "auth", "token", "--hostname", host); err == nil && token != "" {
			return "", token, nil
		}
	}
	answer, err := p.host.Output(ctx, "protocol=https\nhost="+host+"\n\n", "git", "credential", "fill")
	if err != nil {
		return "", "", errNoLogin
	}
	for line := range strings.Lines(answer) {
		switch key, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "="); key {
		case "username":
			user = value
		case "password":
			token = value
		}
	}
	if token == "" || token == "x-oauth-basic" { // the token is in the name's place
		user, token = "", user
	}
	if token == "" {
		return "", "", errNoLogin
	}
	return user, token, nil
}
