package egress

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"pier/internal/shellquote"
	"pier/policy"
)

// A secret is a value that the sandbox knows by its placeholder.
type secret struct {
	policy.Secret
	placeholder string
	user        string // git's user name beside it
	source      *source
	lent        string // the value, if [Proxy.Lend] made it
}

// newSecret gives a secret a placeholder that is the same in every run, so a file that holds it goes on working.
// Knowing it gives nothing: only this run's policy says what it is swapped for, and where.
func newSecret(definition policy.Secret, from *source) secret {
	sum := sha256.Sum256([]byte(definition.Name))
	return secret{Secret: definition, placeholder: fmt.Sprintf("pier_placeholder_%s_%x", definition.Name, sum[:4]), user: "x-access-token", source: from}
}

// A source fetches a secret's value when it is first needed, and again when a server has turned it down.
type source struct {
	fetch func(context.Context) (string, error)

	mu      sync.Mutex
	value   string
	err     error
	fetches int
	changes int
	since   time.Time
}

// A vault holds a run's secrets.
type vault struct {
	masker atomic.Pointer[masker] // for every value that has been seen, since an old one may still be valid

	mu      sync.Mutex
	policy  *policy.Policy
	current []secret
	added   []secret
	sources map[[2]string]*source // by variable and command, so that a value outlives a change of policy
}

func (v *vault) masks() masker {
	if m := v.masker.Load(); m != nil {
		return *m
	}
	return nil
}

func (v *vault) learn(value string) {
	for {
		old := v.masker.Load()
		var next masker
		if old != nil {
			next = *old
		}
		if next = next.with(value); v.masker.CompareAndSwap(old, &next) {
			return
		}
	}
}

// Mask overwrites every secret value that is known, in each of its usual encodings, with asterisks.
func (p *Proxy) Mask(text string) string {
	p.secrets()
	return p.vault.masks().text(text)
}

// secrets returns the policy's secrets and the run's own. It runs no command.
func (p *Proxy) secrets() []secret {
	if p.config.HostsOnly {
		return nil
	}
	current, v := p.config.Policy(), &p.vault
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.policy == current {
		return v.current
	}
	if v.sources == nil {
		v.sources = map[[2]string]*source{}
	}
	v.policy, v.current = current, nil
	for _, definition := range current.Secrets {
		key, value := [2]string{definition.Variable, definition.Command}, strings.TrimSpace(os.Getenv(definition.Variable))
		known := v.sources[key] != nil
		if !known {
			v.sources[key] = &source{fetch: func(ctx context.Context) (string, error) {
				if definition.Command == "" {
					return value, nil
				}
				return p.host.Output(ctx, "", "sh", "-c", definition.Command)
			}}
			v.learn(value)
		}
		// With no placeholder a program goes on without a login, where a false one would make it fail.
		if definition.Command != "" || value != "" {
			v.current = append(v.current, newSecret(definition, v.sources[key]))
		} else if !known {
			p.journal.notice(fmt.Sprintf("The secret %s is left out: $%s is not set on the host.", definition.Name, definition.Variable))
		}
	}
	v.current = append(v.current, v.added...)
	return v.current
}

func (p *Proxy) secretsFor(to target) (meant []secret) {
	for _, s := range p.secrets() {
		if s.For(to.host, to.port) {
			meant = append(meant, s)
		}
	}
	return meant
}

// A reading is a source's value at one time.
type reading struct {
	value   string
	err     error
	fetches int
	fresh   bool // it was fetched for this reading
}

// read returns a source's value. It fetches if there is none yet, or if that of stale is still the latest.
func (p *Proxy) read(s *source, stale reading) reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Every value has to be masked from then on, so the sandbox must not be able to have them minted without end.
	const burst, pause = 20, time.Minute
	fresh := s.fetches == stale.fetches && s.changes < burst+int(time.Since(s.since)/pause)
	if fresh {
		value, err := s.fetch(p.ctx)
		if s.fetches++; s.since.IsZero() {
			s.since = time.Now()
		}
		if err == nil && value != s.value {
			s.changes++
			p.vault.learn(value)
		}
		if err == nil && (value == "" || !httpguts.ValidHeaderFieldValue(value)) {
			err = errors.New("its value is not one line of text")
		}
		if err == nil {
			s.value = value
		}
		if s.err = nil; s.value == "" {
			s.err = err
		}
	}
	return reading{s.value, s.err, s.fetches, fresh}
}

// secretEnv returns the placeholders, and the settings with which git offers one to its host over HTTPS.
func secretEnv(secrets []secret) (env []string) {
	var settings, hosts []string
	for _, s := range secrets {
		if s.lent != "" {
			continue
		}
		env = append(env, s.Name+"="+s.placeholder)
		for _, host := range s.Hosts {
			if host = strings.TrimSuffix(host, ":*"); host != "*" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
				settings = append(settings,
					gitSetting("credential.https://"+host+".username", s.user),
					gitSetting("credential.https://"+host+".helper", "!echo password="+s.placeholder+" #"))
			}
		}
	}
	if len(settings) > 0 {
		env = append(env, "GIT_CONFIG_PARAMETERS="+strings.Join(settings, " "))
	}
	return env
}

func gitSetting(key, value string) string { return shellquote.Word(key + "=" + value) }
