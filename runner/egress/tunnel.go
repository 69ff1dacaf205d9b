package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"pier/policy"
	"pier/sandbox/wire"
)

const handshakeTimeout = time.Minute

// A client is one connection from the sandbox.
type client struct {
	*Proxy
	traced bool
}

// reload ends the connections that a changed policy no longer allows.
func (p *Proxy) reload() {
	if p.config.Reload == nil {
		return
	}
	before := p.config.Policy()
	if p.config.Reload(); p.config.Policy() != before {
		p.leases.review(p.config.Policy())
	}
}

func (p *Proxy) serveLookup(_ context.Context, stream *wire.Stream) error {
	var name string
	if err := stream.Request(&name); err != nil {
		return err
	}
	name, err := policy.NormalizeHost(name)
	if err != nil {
		return err
	}
	p.reload()
	p.journal.lookedUp(name)
	// Even a refused name gets the web's ports: its connection is what raises the question, or earns the reason.
	network, ports := p.config.Policy().Network, []int{443, 80}
	named := network.Ports(name)
	if network.AllowsEveryPort(name) || len(named) == 0 && network.Decide(name, 443).Verdict == policy.Ask {
		ports = append(ports, wire.OtherPorts)
	}
	ports = append(ports, named...)
	return stream.Send(ports[:min(len(ports), 64)], nil)
}

func (p *Proxy) serveConn(ctx context.Context, stream *wire.Stream) error {
	var from wire.NetConn
	if err := stream.Request(&from); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	defer context.AfterFunc(ctx, func() { stream.Close() })()

	p.reload()
	c := &client{p, from.Traced}
	switch from.Door {
	case wire.DoorProxy:
		c.serveHTTP(ctx, stream, site{})
	case wire.DoorName:
		if to, err := c.target(from.Host, int(from.Port)); err == nil {
			c.tunnel(ctx, &replayConn{Conn: stream}, to, nil)
		}
	case wire.DoorHostPort:
		c.serveHostPort(ctx, stream, int(from.Port))
	case wire.DoorGitSSH:
		if p.config.HostsOnly {
			return errors.New("a set-up cannot use the user's SSH keys; use an https:// address")
		}
		return c.serveGitSSH(ctx, stream)
	}
	return nil
}

// target normalises a host and port from the sandbox, or refuses them.
func (c *client) target(host string, port int) (target, error) {
	name, err := policy.NormalizeHost(host)
	if err != nil {
		return target{}, c.refuse(target{clip(host), port}, "", policy.Decision{Reason: "it is not a valid host name"})
	}
	return target{name, port}, nil
}

// tunnel carries a connection to a target. A client that sent CONNECT is told the outcome through reply.
func (c *client) tunnel(ctx context.Context, conn *replayConn, to target, reply func(error)) {
	decision := c.config.Policy().Network.Decide(to.host, to.port)
	whole := ctx
	ctx, release := c.leases.take(ctx, noStricter(to, decision))
	defer release()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	defer keep()

	err := c.admit(ctx, attempt{to: to, decision: decision.Decision})
	if errors.Is(err, ErrRulesChanged) && keep() {
		c.tunnel(whole, conn, to, reply)
		return
	}
	// Where only HTTP can follow, there is no need to dial before a request has been allowed.
	var server net.Conn
	if err == nil && !decision.Limited && to.port != 80 {
		if server, err = c.dial(ctx, to); err == nil {
			defer server.Close()
		} else {
			err = c.fail(ctx, to, err)
		}
	}
	if reply != nil {
		reply(err)
	} else if err != nil && to.port == 80 {
		explainOverHTTP(conn, err)
	}
	if err == nil {
		c.carry(ctx, conn, site{to: to, scheme: "http", dialled: server, since: time.Now()}, decision)
	}
}

// carry serves an admitted connection according to what it speaks.
func (c *client) carry(ctx context.Context, conn *replayConn, at site, decision policy.HostDecision) {
	to := at.to
	kind, greeted := sniffWhileRelaying(conn, &at)
	switch {
	case kind == plainHTTP:
		c.serveHTTP(ctx, conn, at)
	case kind == overTLS:
		opened := !greeted && (decision.Limited || len(c.secretsFor(to)) > 0)
		hello, err := c.checkHello(conn, to, opened)
		if err == nil && opened {
			conn.ahead, at.scheme = append(hello, conn.ahead...), "https"
			c.openTLS(ctx, conn, at)
		} else if err == nil {
			c.passTLS(ctx, hello, conn, at)
		}
	case !to.web() && !decision.Limited:
		wire.Splice(ctx, &notHTTP{replayConn: conn, refuse: func() error {
			return c.refuse(to, "", policy.Decision{Reason: "it is HTTP in a form in which its Host header cannot be checked"})
		}}, at.dialled)
	case len(conn.ahead) > 0: // or else the client left without a word
		// Anything else could be HTTP that this proxy cannot read but the server can, for another site at that address.
		_ = c.refuse(to, "", policy.Decision{Rule: decision.Rule, Reason: "only HTTP and TLS may go to ports 80 and 443, or to a host with method or path rules"})
	}
}

func (c *client) passTLS(ctx context.Context, hello []byte, conn net.Conn, at site) {
	server := at.dialled
	if server == nil {
		var err error
		if server, err = c.dial(ctx, at.to); err != nil {
			_ = c.fail(ctx, at.to, err)
			return
		}
		defer server.Close()
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	// Nothing reads from the client meanwhile, so its leaving would go unnoticed.
	_ = server.SetReadDeadline(time.Now().Add(handshakeTimeout))
	if c.passHello(hello, conn, server, at.to) == nil {
		_ = server.SetReadDeadline(time.Time{})
		wire.Splice(ctx, conn, server)
	}
}

// sniffWhileRelaying finds out what the client speaks. Off the web's ports it may be waiting for the server to
// speak first, so what that sends meanwhile is passed on, and greeted is set.
func sniffWhileRelaying(conn *replayConn, at *site) (kind protocol, greeted bool) {
	if at.dialled == nil || at.to.web() {
		_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout))
		defer conn.SetReadDeadline(time.Time{}) //nolint:errcheck // a stream's deadline cannot fail
		return conn.sniff(), false
	}
	server := &replayConn{Conn: at.dialled}
	at.dialled = server
	relayed := make(chan int64)
	go func() {
		first := make([]byte, 4<<10)
		size, _ := server.Read(first) // the next read fails in the same way
		// No client waits for HTTP/2's settings, and they are meant for pier if it is to check the requests.
		if server.ahead = first[:size]; isSettingsFrame(server.ahead) {
			relayed <- 0
			return
		}
		n, err := io.Copy(conn, server)
		if !timedOut(err) {
			_ = conn.CloseWrite()
		}
		relayed <- n
	}()
	kind = conn.sniff()
	_ = server.SetReadDeadline(time.Unix(1, 0))
	greeted = <-relayed > 0
	_ = server.SetReadDeadline(time.Time{})
	return kind, greeted
}

func isSettingsFrame(b []byte) bool {
	return len(b) >= 9 && string(b[:2]) == "\x00\x00" && b[2]%6 == 0 && string(b[3:9]) == "\x04\x00\x00\x00\x00\x00"
}

// openTLS answers the client's TLS with a certificate of pier's own, and serves the requests inside.
func (c *client) openTLS(ctx context.Context, conn net.Conn, at site) {
	authority, err := c.authority()
	var leaf *tls.Certificate
	if err == nil {
		leaf, err = authority.leaf(at.to.host)
	}
	if err != nil {
		_ = c.fail(ctx, at.to, err)
		return
	}
	inner := tls.Server(conn, &tls.Config{
		Certificates: []tls.Certificate{*leaf},
		NextProtos:   []string{"h2", "http/1.1"},
		// This handshake never leaves the machine, so the quickest will do.
		CurvePreferences:       []tls.CurveID{tls.X25519, tls.CurveP256},
		SessionTicketsDisabled: true,
	})
	limited, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := inner.HandshakeContext(limited); err != nil {
		if ctx.Err() == nil {
			c.journal.notice(fmt.Sprintf("A program broke off its TLS handshake for %s. pier opens TLS to that host to apply its rules, "+
				"so the program has to trust the roots in $SSL_CERT_FILE.", at.to))
		}
		return
	}
	c.serveHTTP(ctx, inner, at)
}
