package runner

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"pier/policy"
)

// policies keeps a run's policy in step with its files.
type policies struct {
	mu      sync.Mutex // held while loading
	sources policy.Sources
	loaded  atomic.Pointer[rules]
	// enforced is what the proxy goes by. It follows loaded once the run is in a container that fits.
	enforced atomic.Pointer[rules]
	first    *policy.Policy
	adjusted adjustments
	checked  time.Time // when the files last proved to be as loaded
}

// rules is one version of the policy.
type rules struct {
	*policy.Policy
	digest   func() string
	env      []string
	granted  bool // its rules for this run alone are not those with which the run began
	planning bool
}

func loadPolicies(sources policy.Sources) (*policies, error) {
	p := &policies{}
	return p, p.load(sources)
}

func (p *policies) load(sources policy.Sources) error {
	loaded, err := policy.Load(sources)
	if err == nil {
		err = p.adjusted.applyTo(loaded)
	}
	if err != nil {
		return err
	}
	next := &rules{Policy: loaded, planning: p.adjusted.planning, digest: sync.OnceValue(func() string { return loaded.Digest() })}
	if p.first == nil {
		p.first = loaded
	} else {
		next.granted = !sameRunOnlyRules(p.first, loaded) || len(p.adjusted.exposed) > 0
	}
	for name, value := range loaded.Env {
		// A secret's placeholder has the name to itself.
		if !slices.ContainsFunc(loaded.Secrets, func(s policy.Secret) bool { return s.Name == name }) {
			next.env = append(next.env, name+"="+value)
		}
	}
	slices.Sort(next.env)
	p.sources = sources
	p.loaded.Store(next)
	return nil
}

// current returns the last policy that could be loaded.
func (p *policies) current() *policy.Policy { return p.loaded.Load().Policy }

// fresh returns the policy as its files stand now. With an error, it returns the last one that could be loaded.
func (p *policies) fresh() (_ *rules, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current().Stale() {
		err = p.load(p.sources)
	}
	if p.checked = time.Now(); err != nil {
		p.checked = time.Time{}
	}
	return p.loaded.Load(), err
}

// again is fresh for a call that has had it once. It looks at the files only if the call may have waited since.
func (p *policies) again() (*rules, error) {
	p.mu.Lock()
	waited := time.Since(p.checked) > time.Millisecond
	p.mu.Unlock()
	if waited {
		return p.fresh()
	}
	return p.loaded.Load(), nil
}

// follow has the proxy take in changed files without waiting for a call. A run may make none for hours, and its
// proxy would be a way round the new rules for any other run in the container.
func (p *policies) follow() {
	before := p.enforced.Load()
	if now, _ := p.fresh(); now != before && sameRunOnlyRules(before.Policy, now.Policy) { // a call reports any error
		p.enforced.CompareAndSwap(before, now)
	}
}

// sameRunOnlyRules compares what flags, the files that they name and the user's answers let out of the sandbox.
func sameRunOnlyRules(a, b *policy.Policy) bool {
	own := func(p *policy.Policy) (list []string) {
		for _, rule := range p.Rules() {
			if rule.RunOnly && (strings.HasPrefix(rule.Section, "network.") || rule.Section == "secrets") {
				list = append(list, rule.Section+" "+rule.Pattern)
			}
		}
		slices.Sort(list)
		return list
	}
	return slices.Equal(own(a), own(b))
}

// allow adds hosts or presets for the rest of the run.
func (p *policies) allow(entries []string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	sources := p.sources
	sources.Allow = slices.Concat(sources.Allow, entries)
	return p.load(sources)
}

// with returns the policy as it would be with more hosts or presets.
func (p *policies) with(entries []string) (*policy.Policy, error) {
	p.mu.Lock()
	sources, adjusted := p.sources, p.adjusted
	p.mu.Unlock()
	sources.Allow = slices.Concat(sources.Allow, entries)
	loaded, err := policy.Load(sources)
	if err == nil {
		err = adjusted.applyTo(loaded)
	}
	return loaded, err
}
