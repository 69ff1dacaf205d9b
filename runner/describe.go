package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pier/internal/phrase"
	"pier/internal/plain"
	"pier/policy"
	"pier/sandbox"
)

// maxDescribed bounds each list in the system prompt.
const maxDescribed = 20

// Describe tells the model what the sandbox allows and how to get more. It changes only when the policy does.
func (r *Runner) Describe() string {
	p := r.Policy()
	var out strings.Builder
	line := func(label string, items []string) {
		if rest := len(items) - maxDescribed; rest > 0 {
			items = append(items[:maxDescribed], fmt.Sprintf("%d more", rest))
		}
		if len(items) > 0 {
			fmt.Fprintf(&out, "%s: %s\n", label, plain.Line(strings.Join(items, ", ")))
		}
	}
	written := func(section string) (patterns []string) {
		for rule := range p.Section(section) {
			if !rule.Default() {
				patterns = append(patterns, phrase.Clip(rule.Pattern, maxName))
			}
		}
		return patterns
	}
	var secrets, mounted []string
	for _, secret := range p.Secrets {
		secrets = append(secrets, "$"+secret.Name)
	}
	for _, mount := range p.Mounts {
		mounted = append(mounted, mount.At)
	}

	fmt.Fprintf(&out, "Tools run in a container, without root. The project is %s; ~ and /tmp are yours. ", sandbox.Workspace)
	out.WriteString("Secret files such as .env are hidden. Changes to git hooks and to editor or agent settings are held for the user's approval.\n")
	out.WriteString(howToInstall + "\n")
	if r.config.ReadOnly {
		out.WriteString("The project is read-only in this run.\n")
	} else {
		line("Read-only", written(policy.ReadOnly.Section()))
	}
	line("Also hidden", written(policy.Hide.Section()))
	line("Also held", written(policy.Hold.Section()))
	line("Mounted", mounted)
	var services []string
	for _, name := range slices.Sorted(maps.Keys(p.Sandbox.Services)) {
		service := p.Sandbox.Services[name]
		services = append(services, strings.TrimSuffix(fmt.Sprintf("%s (%s) ports %v", name, phrase.Clip(service.Image, maxName), service.Ports), " ports []"))
	}
	line("Services on localhost", services)
	line("Allowed hosts", written("network.allow"))
	if p.Network.Otherwise() == policy.Ask {
		out.WriteString("Connecting to a host that is not allowed asks the user, if one is there.\n")
	} else {
		out.WriteString("A host that is not allowed is refused.\n")
	}
	line("Placeholders that become the real secret in request headers to its hosts", secrets)
	line("Commands that ask first", written("commands.ask"))
	line("Refused commands", written("commands.deny"))
	out.WriteString("A refusal names its rule in the tool's result. Do not retry or work around it: tell the user what you need and how they can allow it.")
	return out.String()
}
