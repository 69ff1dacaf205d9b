// Package egress is the sandbox's only way out: a proxy on the host that policy rules.
//
// The container has no network. The guest passes each connection over its stream, and the [Proxy] decides on the
// normalised name before any lookup, asks the user where policy says to, and dials the address that it checked.
// TLS passes through unopened once the name in it has been checked, except to hosts with method, path or secret
// rules. For those the proxy is the other end of the sandbox's TLS, decides on each request, swaps placeholders for
// secrets and masks the secrets in the reply.
//
// Nothing that the guest says is trusted further than a program in the sandbox would be.
package egress

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"

	"pier/internal/home"
	"pier/internal/hostcmd"
	"pier/policy"
	"pier/runner/approve"
	"pier/sandbox/wire"
)

// Config is what a [Proxy] needs. The user's upstream proxy and root certificates come from the environment.
type Config struct {
	// Policy returns the rules in force: the same pointer for as long as they are unchanged.
	Policy  func() *policy.Policy
	Reload  func()        // if set, is called before each lookup and connection, and may change what Policy returns
	Ask     approve.Asker // nil when there is nobody to ask
	Home    home.Dir
	Project string // its root, from which the user's commands are kept away

	// Services, if set, answer on ports of the sandbox's loopback. Call [Proxy.Refresh] when those change.
	Services Services
	// HostsOnly leaves out all that is the user's own: secrets, SSH keys, host ports and published ports.
	HostsOnly bool

	Resolver Resolver // nil for the system's
	Dialer   Dialer   // nil for the system's
}

// Services are servers that pier runs for the sandbox.
type Services interface {
	Ports() []int
	Dial(port int) (net.Conn, error)
}

// A Resolver looks names up, as [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer makes connections, as [net.Dialer] does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// A Proxy serves one run. Its methods may be called concurrently.
type Proxy struct {
	config    Config
	host      hostcmd.Host
	authority func() (*authority, error)
	roots     func() *x509.CertPool
	userProxy func() func(*url.URL) (*url.URL, error)
	bounds    bounds
	visitors  chan struct{} // one for each connection to a published port
	logins    chan struct{} // one for each ssh

	ctx   context.Context // ends with Close
	stop  context.CancelFunc
	tasks sync.WaitGroup

	journal journal
	grants  grants
	leases  leases
	vault   vault
	buffers bufferPool

	mu        sync.Mutex
	guest     *wire.Client
	setup     wire.NetSetup
	state     wire.NetState
	applied   *policy.Policy
	published map[int][]net.Listener
	troubles  []string // with ports, as last reported
}

// New returns a proxy. It does no work until [Proxy.Attach].
func New(config Config) *Proxy {
	if config.Ask == nil {
		config.Ask = approve.Nobody{}
	}
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Dialer == nil {
		config.Dialer = new(net.Dialer)
	}
	p := &Proxy{
		config:    config,
		host:      hostcmd.Host{Project: config.Project},
		authority: sync.OnceValues(func() (*authority, error) { return loadAuthority(config.Home.Path("ca", "v1.pem")) }),
		roots:     sync.OnceValue(userRoots),
		userProxy: sync.OnceValue(userProxy),
		bounds:    newBounds(),
		visitors:  make(chan struct{}, maxPublished),
		logins:    make(chan struct{}, maxSSH),
		published: map[int][]net.Listener{},
	}
	p.config.Dialer = countingDialer{config.Dialer, p.bounds.sockets}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// Attach makes the proxy the network of a sandbox, and returns when calls can use it.
// Call it again with the new guest when the sandbox has been made anew.
func (p *Proxy) Attach(ctx context.Context, guest *wire.Client) error {
	authority, err := p.authority()
	if err != nil {
		return err
	}
	guest.Handle(wire.KindNetConn, p.serveConn)
	guest.Handle(wire.KindNetLookup, p.serveLookup)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.guest, p.setup, p.state = guest, wire.NetSetup{Roots: rootsID(authority)}, wire.NetState{}
	return p.applyPorts(ctx, p.config.Policy())
}

// rootsID names the roots that the sandbox should trust without reading them, so a guest that has them costs nothing.
func rootsID(a *authority) string {
	sum := sha256.New()
	sum.Write(a.certificate)
	for _, file := range wire.RootFiles() {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprintln(sum, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// sandboxRoots has the user's own roots too: where TLS is not opened, it is the sandbox that meets their company's proxy.
func (p *Proxy) sandboxRoots() []byte {
	authority, _ := p.authority() // Attach has seen it load
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.certificate}), wire.ReadRoots(wire.RootFiles())...)
}

// Env returns the variables for a call: the proxy's address, the trusted roots, placeholders and git's settings.
func (p *Proxy) Env() []string {
	p.mu.Lock()
	env := p.state.Env
	p.mu.Unlock()
	return slices.Concat(env, secretEnv(p.secrets()))
}

// Begin starts a call. If the policy has changed, it first ends the connections that are no longer allowed,
// and opens and closes ports. Otherwise it does no I/O.
func (p *Proxy) Begin(ctx context.Context) Mark {
	p.mu.Lock()
	defer p.mu.Unlock()
	if current := p.config.Policy(); current != p.applied || len(p.troubles) > 0 {
		p.leases.review(current)
		if err := p.applyPorts(ctx, current); err != nil && ctx.Err() == nil {
			p.journal.notice("network.host_ports could not be applied: " + err.Error())
		}
	}
	return p.journal.begin()
}

// End ends a call, and reports what happened during it and, for servers in the background, since the call before.
// After the last call in progress, answers of "once" lapse and open questions are withdrawn.
func (p *Proxy) End(mark Mark) Report {
	if p.journal.isLast(mark) {
		p.grants.settle()
	}
	report, unused := p.journal.end(mark)
	for _, name := range unused {
		p.explainLookup(&report, name)
	}
	return report
}

// Close ends all connections and published ports.
func (p *Proxy) Close() error {
	p.stop()
	p.grants.settle()
	p.mu.Lock()
	p.publish(nil)
	p.guest = nil
	p.mu.Unlock()
	p.tasks.Wait()
	return nil
}
