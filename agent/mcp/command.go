package mcp

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"pier/agent/auth"
	"pier/internal/hostcmd"
	"pier/internal/hostpath"
	"pier/policy"
	"pier/runner"
	"pier/runner/egress"
	"pier/sandbox"
	"pier/sandbox/wire"
)

// A launch is a stdio server's command as the sandbox gets it.
type launch struct {
	server Server
	runner *runner.Runner
	rules  *policy.Policy

	wire.Exec
	apart    bool     // it has a placeholder of its own, or a value that may be a secret
	stranded []string // secrets that no host may receive
}

func prepare(ctx context.Context, s Server, r *runner.Runner) (*launch, error) {
	l := &launch{server: s, runner: r, rules: r.Policy()}
	args := s.Args
	if s.users() {
		args = rewriteArguments(args, l.suspect)
	}
	for _, word := range append([]string{s.Command}, args...) {
		if !s.users() {
			var err error
			if word, err = expandInProject(word, l.sandboxVariable); err != nil {
				return nil, err
			}
		}
		l.Argv = append(l.Argv, l.inSandbox(word))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		value, err := l.variable(ctx, name, s.Env[name])
		if err != nil {
			return nil, fmt.Errorf("env.%s: %w", name, err)
		}
		l.Env = append(l.Env, name+"="+value)
	}
	l.apart = l.apart || s.users() && slices.ContainsFunc(slices.Concat(l.Argv, l.Env), holdsRandomText)
	if l.Dir = l.inSandbox(s.Cwd); !path.IsAbs(l.Dir) {
		l.Dir = path.Join(r.Dir(), l.Dir)
	}
	return l, nil
}

// inSandbox turns a path of the host's into the sandbox's for the same file. Other words stay as they are.
func (l *launch) inSandbox(word string) string {
	rest, inHome := strings.CutPrefix(word+"/", "~/")
	host := word
	if dir, err := os.UserHomeDir(); inHome && err == nil {
		host = path.Join(dir, rest)
	}
	if path.IsAbs(host) && l.server.users() {
		for _, m := range append([]policy.Mount{{Host: l.runner.Project().Root, At: sandbox.Workspace}}, l.rules.Mounts...) {
			if rel, inside := hostpath.Within(hostpath.Real(m.Host), hostpath.Real(host)); inside {
				return path.Join(m.At, rel)
			}
		}
	}
	if inHome {
		return path.Join(sandbox.HomeDir, rest)
	}
	return word
}

// sandboxVariable returns what every program in the sandbox has under a name.
func (l *launch) sandboxVariable(name string) (string, bool) {
	for _, secret := range l.rules.Secrets {
		if secret.Name == name || secret.Variable == name && l.server.users() {
			return egress.Placeholder(secret.Name), true
		}
	}
	value, set := l.rules.Env[name]
	if fixed, known := map[string]string{"HOME": sandbox.HomeDir, "PWD": l.runner.Dir()}[name]; known && !set {
		return fixed, true
	}
	return value, set
}

// variable returns an entry of env. Whatever comes from the host counts as a secret, as does text that looks like one.
func (l *launch) variable(ctx context.Context, name, value string) (string, error) {
	if !l.server.users() {
		return expandInProject(value, l.sandboxVariable)
	}
	resolver := auth.Resolver{Host: hostcmd.Host{Project: l.runner.Project().Root}, Env: map[string]string{}}
	value = withDefaults(value, resolver.Getenv)
	fromHost, own := auth.IsCommand(value), false
	if !fromHost {
		os.Expand(value, func(name string) string {
			text, known := l.sandboxVariable(name)
			resolver.Env[name] = text
			own, fromHost = own || known, fromHost || !known && name != "$" && name != "!"
			return ""
		})
	}
	value, err := resolver.Resolve(ctx, value)
	switch {
	case err != nil:
		return "", err
	case fromHost:
		return l.placeholder(name, value), nil
	case !own && (credentialName(name) && !isSwitch(value) && !isPath(value) || credentialValue(value) || randomValue(name, value)):
		return l.suspect(name, value), nil
	}
	return l.inSandbox(value), nil
}

// suspect returns a placeholder for text that looks like a secret, unless the policy's env shows it to the whole sandbox.
func (l *launch) suspect(name, text string) string {
	for _, shown := range l.rules.Env {
		if shown == text || strings.HasSuffix(shown, "="+text) { // an argument is cut at its first "="
			return text
		}
	}
	return l.placeholder(name, text)
}

func (l *launch) placeholder(name, value string) string {
	if len(l.server.SecretHosts) == 0 || l.rules.Locked("secrets") {
		l.stranded = append(l.stranded, name)
		return "pier_placeholder_for_no_host"
	}
	l.apart = true
	return l.runner.Lend(l.server.Name+" "+name, value, l.server.SecretHosts)
}

func reference() *regexp.Regexp { return regexp.MustCompile(`\$\{(\w+)(:-[^}]*)?\}`) }

// expandInProject fills in ${NAME} and ${NAME:-default} with no help from the host.
func expandInProject(text string, lookup func(name string) (string, bool)) (_ string, err error) {
	text = reference().ReplaceAllStringFunc(text, func(found string) string {
		name, fallback, hasFallback := strings.Cut(found[2:len(found)-1], ":-")
		if value, set := lookup(name); set {
			return value
		}
		if !hasFallback {
			err = fmt.Errorf("a project cannot read the host's $%s", name)
		}
		return fallback
	})
	return text, err
}

// withDefaults rewrites ${NAME:-default}, which other clients allow, as what [auth.Resolver] reads.
func withDefaults(text string, getenv func(string) string) string {
	if auth.IsCommand(text) {
		return text
	}
	return reference().ReplaceAllStringFunc(text, func(found string) string {
		name, fallback, hasFallback := strings.Cut(found[2:len(found)-1], ":-")
		if hasFallback && getenv(name) == "" {
			return fallback
		}
		return "${" + name + "}"
	})
}
