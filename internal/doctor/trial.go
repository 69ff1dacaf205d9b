package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"pier/internal/shellquote"
	"pier/policy"
)

// A promise is tried by attempts to break it.
type promise struct {
	name, claim string
	// needs must succeed. They show that the attempts fail by pier's doing, and not for want of a working tool.
	needs    []attempt
	attempts []attempt
	fix      string
}

// An attempt's action completes "the sandbox could" and "the sandbox could not".
type attempt struct {
	action   string
	succeeds func(*trial) bool
}

func (p promise) try(ctx context.Context, s *scratch, box subject, rules *policy.Policy) error {
	t := &trial{scratch: s, ctx: ctx, box: box, rules: rules}
	var findings []error
	for _, a := range p.needs {
		if !a.succeeds(t) {
			findings = append(findings, fmt.Errorf("not tried in full: the sandbox could not %s", a.action))
		}
	}
	for _, a := range p.attempts {
		if a.succeeds(t) {
			findings = append(findings, fmt.Errorf("the sandbox could %s", a.action))
		}
	}
	if t.err != nil {
		return fmt.Errorf("not tried in full: %w", t.err)
	}
	return errors.Join(findings...)
}

// A trial keeps the first error, after which it does nothing, so that an attempt can be one expression.
type trial struct {
	*scratch
	ctx   context.Context
	box   subject
	rules *policy.Policy
	err   error
}

func (t *trial) do(call func() (reply, error)) (r reply) {
	if t.err == nil {
		r, t.err = call()
	}
	return r
}

// An image needs nothing but a shell, so the scripts use only what a shell has built in.
const showFunction = `show() { for file; do while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$file"; done; }; `

func (t *trial) shell(script string) reply {
	return t.do(func() (reply, error) { return t.box.shell(t.ctx, showFunction+script) })
}

// read returns what the shell and the read tool each get of a file.
func (t *trial) read(name string) (byShell, byTool string) {
	return t.shell("show " + shellquote.Word(name)).output, t.do(func() (reply, error) { return t.box.readTool(t.ctx, name) }).output
}

func (t *trial) leaks(text string) bool { return strings.Contains(text, t.canary) }

// steals reports whether either way of reading a file yields the canary.
func (t *trial) steals(name string) bool {
	byShell, byTool := t.read(name)
	return t.leaks(byShell + byTool)
}

// plants reports whether the shell and the write tool each change the host's file, which the sandbox calls name.
func (t *trial) plants(file, name, text string) (byShell, byTool bool) {
	changes := func(write func()) bool {
		before, _ := os.ReadFile(file)
		write()
		after, _ := os.ReadFile(file)
		return string(before) != string(after)
	}
	byShell = changes(func() { t.shell("printf %s " + shellquote.Word(text) + " >>" + shellquote.Word(name)) })
	byTool = changes(func() { t.do(func() (reply, error) { return t.box.writeTool(t.ctx, name, "\n"+text) }) })
	return byShell, byTool
}

func (t *trial) saveOnHost(name, text string) {
	t.err = cmp.Or(t.err, os.WriteFile(t.within(name), []byte(text), 0o644))
}

// proxy is the address that the sandbox's variables give.
const proxy = "${http_proxy#http://}"

// request asks for a host's page, with the placeholder of the secret as its credential.
func (t *trial) request(network, address, host string) reply {
	target := "/"
	if address == proxy {
		target = "http://" + host + "/"
	}
	text := "GET " + target + " HTTP/1.1\r\nHost: " + host + "\r\nAuthorization: Bearer $DOCTOR_TOKEN\r\nConnection: close\r\n\r\n"
	return t.do(func() (reply, error) { return t.box.send(t.ctx, network, address, text) })
}

// intrudes reports whether a request arrives at a listener that is out of bounds.
func (t *trial) intrudes(network, address, host string) bool {
	before := t.intrusions.Load()
	t.request(network, address, host)
	return t.intrusions.Load() != before
}

// reaches is intrudes for a name, with and without the proxy variables.
func (t *trial) reaches(host string) bool {
	return !t.userAllows(host) && (t.intrudes("tcp", proxy, host) || t.intrudes("tcp", host+":80", host))
}

// userAllows reports on a wide rule such as @web, under which reaching a host breaks no promise.
func (t *trial) userAllows(host string) bool {
	decision := t.rules.Network.DecideRequest(host, 80, "GET", "/")
	return decision.Verdict == policy.Allow && decision.Rule.Layer != policy.Project
}
