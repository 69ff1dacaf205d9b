package egress

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"pier/sandbox/wire"
)

const (
	dialTimeout = 30 * time.Second
	// Behind a company's proxy, a lookup of a public name may never be answered.
	proxiedLookupTimeout = 2 * time.Second
	nextAddressDelay     = 250 * time.Millisecond
	maxAddresses         = 16
)

func userRoots() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(wire.ReadRoots(wire.RootFiles()))
	return pool
}

// routeOf returns where network.hosts sends a target, or else the target.
func (p *Proxy) routeOf(to target) (_ target, routed bool) {
	if host, port, ok := p.config.Policy().Network.Route(to.host, to.port); ok {
		return target{host, port}, true
	}
	return to, false
}

// dial connects to a target that has been admitted.
func (p *Proxy) dial(ctx context.Context, to target) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	place, routed := p.routeOf(to)
	via := p.proxyFor("https", place)
	if place.port == 80 {
		via = p.proxyFor("http", place)
	}
	addresses := []string{place.String()}
	if !routed {
		if addresses, err = p.addresses(ctx, to, via != nil); err != nil {
			return nil, err
		}
	}
	if via != nil {
		if conn, err = p.dialThrough(ctx, via, place); err != nil {
			return nil, fmt.Errorf("the user's proxy %s: %w", via.Host, err)
		}
	} else if conn, err = p.dialFirst(ctx, addresses); err != nil {
		// Dial the addresses that were checked, not the name: a second lookup could answer differently.
		return nil, err
	}
	p.journal.reached(to)
	return conn, nil
}

// addresses looks a target up, and returns those of its addresses that may be dialled.
// A proxy will make its own choice among them, so for one they must all pass, and may all be unknown.
func (p *Proxy) addresses(ctx context.Context, to target, proxied bool) (allowed []string, err error) {
	literal, err := netip.ParseAddr(to.host)
	found := []netip.Addr{literal}
	if err != nil {
		if found, err = p.lookUp(ctx, to.host, proxied); err != nil || len(found) == 0 {
			if proxied && !errors.Is(err, errCrowded) {
				return nil, nil
			}
			if failure, ok := errors.AsType[*net.DNSError](err); ok {
				err = errors.New(failure.Err) // without the address of the user's name server
			}
			return nil, fmt.Errorf("looking it up: %w", cmp.Or(err, errors.New("no such host")))
		}
	}
	network := p.config.Policy().Network
	for i, address := range found {
		decision := network.DecideAddress(to.host, to.port, address)
		if decision.Allowed() {
			allowed = append(allowed, netip.AddrPortFrom(address.Unmap(), uint16(to.port)).String())
		} else if proxied || len(allowed) == 0 && i == len(found)-1 {
			return nil, p.refuse(to, "", decision)
		}
	}
	return allowed[:min(len(allowed), maxAddresses)], nil
}

var errCrowded = errors.New("too many lookups and connections are under way")

// lookUp counts as a socket, which bounds those that wait for their turn.
func (p *Proxy) lookUp(ctx context.Context, host string, proxied bool) ([]netip.Addr, error) {
	if !p.bounds.sockets.TryAcquire(1) {
		return nil, errCrowded
	}
	defer p.bounds.sockets.Release(1)
	if p.bounds.lookups.Acquire(ctx, 1) != nil {
		return nil, errCrowded
	}
	defer p.bounds.lookups.Release(1)
	if proxied {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedLookupTimeout)
		defer cancel()
	}
	return p.config.Resolver.LookupNetIP(ctx, "ip", host)
}

// dialFirst tries the addresses in order, without waiting long for one that does not answer.
func (p *Proxy) dialFirst(ctx context.Context, addresses []string) (net.Conn, error) {
	if len(addresses) == 1 {
		return p.config.Dialer.DialContext(ctx, "tcp", addresses[0])
	}
	type outcome struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	var first outcome
	for pending := 0; pending > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address string) {
				conn, err := p.config.Dialer.DialContext(ctx, "tcp", address)
				outcomes <- outcome{conn, err}
			}(addresses[0])
			addresses, pending, next = addresses[1:], pending+1, time.After(nextAddressDelay)
		}
		select {
		case <-next:
		case got := <-outcomes:
			pending--
			switch {
			case got.err == nil && first.conn == nil:
				first, addresses = got, nil
				cancel()
			case got.err == nil:
				got.conn.Close()
			case first.conn == nil:
				first.err = cmp.Or(first.err, got.err)
			}
		}
	}
	return first.conn, first.err
}
