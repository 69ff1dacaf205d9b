package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"pier/internal/hostpath"
	"pier/internal/plain"
	"pier/policy"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/gitmeta"
)

func policyExplainCommand(app *app) *cobra.Command {
	var kind, method string
	cmd := &cobra.Command{
		Use: "explain PATH|URL|COMMAND", Short: "Say which rule decides a path, a URL or a command", Args: cobra.MinimumNArgs(1),
		RunE: app.withPolicy(func(p *policy.Policy, project workspace.Project, args []string) (err error) {
			subject := strings.Join(args, " ")
			var lines []string
			switch cmp.Or(kind, kindOfSubject(p, subject)) {
			case "path":
				lines, err = explainPath(app, p, project, subject)
			case "url":
				_, lines, err = explainURL(p, strings.ToUpper(method), subject)
			case "command":
				lines = []string{explainDecision(p.Commands.Decide(subject), "the command "+subject)}
			default:
				err = fmt.Errorf("--as is path, url or command, not %q", kind)
			}
			for _, line := range lines {
				fmt.Fprintln(app.stdout, plain.Line(line))
			}
			return withExit(exitUsage, err)
		}),
	}
	cmd.Flags().StringVar(&kind, "as", "", "take the argument for a `kind`: path, url or command")
	cmd.Flags().StringVarP(&method, "method", "X", "GET", "the HTTP `method` for a URL")
	cmd.Flags().SetInterspersed(false) // what follows may be a command's own options
	return cmd
}

// kindOfSubject guesses. The answer names the kind, and --as overrides it.
func kindOfSubject(p *policy.Policy, subject string) string {
	_, port, _ := net.SplitHostPort(subject)
	_, notPort := strconv.Atoi(port)
	switch _, err := os.Lstat(subject); {
	case err == nil:
		return "path"
	case strings.ContainsAny(subject, " \t\n") || !p.Commands.Decide(subject).Allowed():
		return "command"
	case strings.Contains(subject, "://") || notPort == nil:
		return "url"
	}
	return "path"
}

// explainURL looks nothing up, so it cannot tell where a name leads.
func explainURL(p *policy.Policy, method, subject string) (policy.Verdict, []string, error) {
	if !strings.Contains(subject, "://") {
		subject = "tcp://" + subject
	}
	u, err := url.Parse(subject)
	if err != nil {
		return policy.Deny, nil, err
	}
	host, err := policy.NormalizeHost(u.Hostname())
	if err != nil {
		return policy.Deny, nil, err
	}
	port, _ := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "ws": "80", "ssh": "22", "git": "9418"}[u.Scheme], "443"))
	target := net.JoinHostPort(host, strconv.Itoa(port))
	if (host == "localhost" || host == "127.0.0.1" || host == "::1") && slices.Contains(p.Network.HostPorts, port) {
		return policy.Allow, []string{"Allowed: connect to " + target + ". Policy: network.host_ports leads it to the host's own port."}, nil
	}
	connection := p.Network.Decide(host, port)
	decision, action := connection.Decision, "connect to "+target
	if strings.HasPrefix(u.Scheme, "http") || strings.HasPrefix(u.Scheme, "ws") {
		path := cmp.Or(u.EscapedPath(), "/")
		decision, action = p.Network.DecideRequest(host, port, method, path), method+" "+path+" on "+target
	}
	toHost, toPort, routed := p.Network.Route(host, port)
	if addr, err := netip.ParseAddr(host); err == nil && !routed && decision.Allowed() {
		if d := p.Network.DecideAddress(host, port, addr); !d.Allowed() {
			decision = d
		}
	}
	lines := []string{explainDecision(decision, action)}
	if decision.Verdict == policy.Deny {
		return policy.Deny, lines, nil
	}
	if connection.Limited {
		lines = append(lines, "Method or path rules apply: pier opens TLS, checks each request, and lets nothing but HTTP through.")
	}
	if routed {
		lines = append(lines, "network.hosts leads it to "+net.JoinHostPort(toHost, strconv.Itoa(toPort))+".")
	}
	for _, secret := range p.Secrets {
		if secret.For(host, port) {
			lines = append(lines, fmt.Sprintf("It can receive the secret %s (%s).", secret.Name, secret.Rule.Source()))
		}
	}
	return decision.Verdict, lines, nil
}

// explainDecision words a decision that has yet to be put to anyone.
func explainDecision(d policy.Decision, action string) string {
	if d.Verdict != policy.Ask {
		return d.Explain(action)
	}
	return fmt.Sprintf("Asks first: %s. Policy: %s. With nobody to ask, it is refused.", action, strings.TrimPrefix(d.String(), "ask: "))
}

func explainPath(app *app, p *policy.Policy, project workspace.Project, subject string) ([]string, error) {
	name := subject
	if !filepath.IsAbs(name) {
		name = filepath.Join(project.Root, project.Sub, name)
	}
	name = filepath.Clean(name)
	rel, inside := hostpath.Within(project.Root, hostpath.Real(filepath.Dir(name))+"/"+filepath.Base(name))
	if !inside {
		if rel, inside = hostpath.Within(workspace.ProjectMount, name); !inside {
			return []string{explainOutside(p, name)}, nil
		}
	}
	hooks := gitmeta.UserSettings(gitmeta.Checkout{Root: project.Root, GitDir: project.GitDir}, os.Getenv).HooksPaths
	view, err := workspace.Open(project, app.home, workspace.Rules{Paths: p.Paths, HooksPaths: hooks})
	if err != nil {
		return nil, err
	}
	defer view.Close()
	rel = cmp.Or(rel, ".")
	d := view.Explain(rel, strings.HasSuffix(subject, "/"))
	var lines []string
	add := func(rule *policy.Rule, meaning string) {
		if rule != nil {
			lines = append(lines, fmt.Sprintf("The path %s %s. Policy: %s.", rel, meaning, rule))
		}
	}
	add(d.Hide, "is hidden: the sandbox cannot read the host's copy")
	add(d.ReadOnly, "is read-only")
	add(d.Hold, "is held: a change reaches the host only by `pier apply`")
	add(d.Private, "is private: the sandbox has its own, and the host's is untouched")
	if len(lines) == 0 {
		lines = []string{"The path " + rel + " can be read and written."}
	}
	if rule := p.Paths.Decide(rel, false).Hide; rule != nil && d.Hide == nil {
		lines = append(lines, fmt.Sprintf("%s does not hide it, as git already has its bytes or the sandbox wrote them.", rule))
	}
	return lines, nil
}

func explainOutside(p *policy.Policy, name string) string {
	for _, mount := range p.Mounts {
		if _, inside := hostpath.Within(mount.Host, hostpath.Real(name)); inside {
			return fmt.Sprintf("The path %s is in a mount. Policy: %s.", name, mount.Rule)
		}
	}
	return "The path " + name + " is outside the project: the sandbox does not see the host's."
}
