//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"pier/sandbox/wire"
)

// maxConnections leaves some of a session's streams for lookups, published ports and calls. Further connections wait.
const maxConnections = wire.MaxStreams - 128

// A network is the guest's side of egress: listeners on loopback whose connections are passed, unread, to a run's
// proxy on the host. It decides nothing. Its zero value is ready, and listens once a run has set it up.
type network struct {
	server   *Server
	slots    chan struct{}
	names    nameTable
	givesWay bool // a name's listener closes when a server wants its port
	// tracing keeps the search of /proc to one thread.
	tracing sync.Mutex

	mu        sync.Mutex
	env       []string
	doors     []net.Listener // those that env names
	runs      []*netRun
	shared    bool // processes of more than one run may be alive
	hostPorts map[uint16][]net.Listener
	roots     map[string][]byte // the host's, by the folder that has them
}

type netRun struct {
	*run
	setup   *wire.NetSetup // nil until the run's proxy is ready
	opening sync.Mutex     // a crowd could pass the session's limit together
}

// open starts a stream, and waits for room: those whose programs have gone count until their servers have closed too.
func (r *netRun) open(kind wire.Kind, request any) (*wire.Stream, error) {
	r.opening.Lock()
	defer r.opening.Unlock()
	for {
		stream, err := r.session.Open(context.Background(), kind, request)
		if !errors.Is(err, wire.ErrBusy) {
			return stream, err
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-r.session.Done():
			return nil, wire.ErrLost
		}
	}
}

// attach serves a run's network streams, until detach is called.
func (n *network) attach(s *Server, r *run) (detach func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		n.server, n.slots, n.hostPorts = s, make(chan struct{}, maxConnections), map[uint16][]net.Listener{}
		n.roots = map[string][]byte{}
	}
	attached := &netRun{run: r}
	n.runs = append(n.runs, attached)
	n.shared = n.shared || len(n.runs) > 1
	r.session.Handle(wire.KindNetSetup, func(_ context.Context, stream *wire.Stream) error { return n.setUp(attached, stream) })
	r.session.Handle(wire.KindNetPublish, servePublished)

	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.runs = slices.DeleteFunc(n.runs, func(other *netRun) bool { return other == attached })
		n.listenOnHostPorts()
		if len(n.runs) == 0 {
			if n.shared {
				// What another run has left in their backlog would pass for the next run's, which may have grants.
				n.closeDoors()
			}
			n.shared = false
			n.names.clear()
		}
	}
}

func (n *network) setUp(r *netRun, stream *wire.Stream) error {
	var setup wire.NetSetup
	if err := stream.Request(&setup); err != nil {
		return err
	}
	roots, err := stream.Receive(nil, wire.MaxRootBytes)
	if err != nil {
		return err
	}
	state, err := n.apply(r, setup, roots)
	if err != nil {
		return fmt.Errorf("setting up the sandbox's network: %w", err)
	}
	return stream.Send(state, nil)
}

func (n *network) apply(r *netRun, setup wire.NetSetup, roots []byte) (wire.NetState, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.doors == nil {
		if err := n.start(); err != nil {
			return wire.NetState{}, err
		}
	}
	dir := trustDir(setup.Roots)
	if n.roots[dir] == nil {
		if len(roots) == 0 {
			return wire.NetState{NeedRoots: true}, nil
		}
		if err := writeTrust(dir, roots); err != nil {
			return wire.NetState{}, err
		}
		n.roots[dir] = roots
		if home := os.Getenv("HOME"); n.server.isInit && home != "" {
			_ = listForNSS(home, dir) // the sandbox owns its home, and must not be able to stop a run by spoiling it
		}
	}
	r.setup = &setup
	return wire.NetState{Env: append(trustEnv(dir), n.env...), Busy: n.listenOnHostPorts()}, nil
}

// start opens the doors that every run needs. The kernel picks their ports, so no server's choice is taken.
func (n *network) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	anyPort := netip.AddrPortFrom(localhost(), 0)
	proxy, err := n.listen(anyPort, wire.NetConn{Door: wire.DoorProxy})
	if err != nil {
		return err
	}
	ssh, err := n.listen(anyPort, wire.NetConn{Door: wire.DoorGitSSH})
	if err != nil {
		return err
	}
	if n.server.isInit && n.env == nil {
		dns, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(localhost(), 53)))
		if err != nil {
			return err
		}
		n.givesWay = watchBinds(n.names.release)
		go n.serveDNS(dns)
	}
	name, _ := os.Hostname()
	url, direct := "http://"+proxy.Addr().String(), "localhost,.localhost,127.0.0.1,127.0.0.0/8,::1,0.0.0.0,"+name
	n.doors = []net.Listener{proxy, ssh}
	n.env = []string{
		"http_proxy=" + url, "https_proxy=" + url, "no_proxy=" + direct,
		"HTTP_PROXY=" + url, "HTTPS_PROXY=" + url, "NO_PROXY=" + direct,
		"GIT_SSH_COMMAND=" + self + " ssh " + ssh.Addr().String(), "GIT_SSH_VARIANT=ssh",
	}
	return nil
}

func (n *network) closeDoors() {
	for _, door := range n.doors {
		door.Close()
	}
	n.doors = nil
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// listenOnHostPorts makes the listeners match what the runs want, and returns the ports that could not be had.
func (n *network) listenOnHostPorts() (busy []uint16) {
	wanted := map[uint16]bool{}
	for _, r := range n.runs {
		if r.setup != nil {
			for _, port := range r.setup.HostPorts {
				wanted[port] = true
			}
		}
	}
	for port, listeners := range n.hostPorts {
		if !wanted[port] {
			for _, listener := range listeners {
				listener.Close()
			}
			delete(n.hostPorts, port)
		}
	}
	for port := range wanted {
		if n.hostPorts[port] != nil {
			continue
		}
		// IPv6 may be turned off, so only IPv4 is a must.
		for _, ip := range []netip.Addr{localhost(), netip.IPv6Loopback()} {
			listener, err := n.listen(netip.AddrPortFrom(ip, port), wire.NetConn{Door: wire.DoorHostPort, Port: port})
			if err != nil {
				break
			}
			n.hostPorts[port] = append(n.hostPorts[port], listener)
		}
		if n.hostPorts[port] == nil {
			busy = append(busy, port)
		}
	}
	return busy
}

// listen passes the connections to an address on to the host, until the listener is closed.
func (n *network) listen(address netip.AddrPort, door wire.NetConn) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(50 * time.Millisecond) // out of descriptors or memory, for now
				continue
			}
			n.slots <- struct{}{}
			go func() {
				defer func() { <-n.slots }()
				n.pass(conn, door)
			}()
		}
	}()
	return listener, nil
}

func (n *network) pass(conn net.Conn, door wire.NetConn) {
	defer conn.Close()
	var r *netRun
	r, door.Traced = n.route("tcp", conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	if r == nil {
		return
	}
	if stream, err := r.open(wire.KindNetConn, door); err == nil {
		wire.Splice(context.Background(), conn, stream)
	}
}

// route picks the run that answers for a socket: the one whose call made it if that can be traced, or else the oldest.
func (n *network) route(protocol string, client, server netip.AddrPort) (r *netRun, traced bool) {
	n.mu.Lock()
	shared := n.shared
	ready := slices.DeleteFunc(slices.Clone(n.runs), func(r *netRun) bool { return r.setup == nil })
	n.mu.Unlock()
	if len(ready) == 0 {
		return nil, false
	}
	if !shared {
		return ready[0], true
	}
	owner := n.owner(protocol, client, server)
	i := slices.IndexFunc(ready, func(r *netRun) bool { return r.run == owner })
	return ready[max(i, 0)], i >= 0
}

// owner returns the run that every holder of a socket comes from, or nil.
func (n *network) owner(protocol string, client, server netip.AddrPort) (owner *run) {
	n.tracing.Lock()
	defer n.tracing.Unlock()
	for _, pid := range socketHolders(protocol, client, server) {
		holder := n.server.runOf(pid)
		if holder == nil || owner != nil && holder != owner {
			return nil
		}
		owner = holder
	}
	return owner
}

// servePublished connects the host to a server in the sandbox, on whichever loopback address that has bound.
func servePublished(ctx context.Context, stream *wire.Stream) error {
	var port uint16
	if stream.Request(&port) != nil {
		return nil
	}
	if conn, err := wire.DialLocalhost(ctx, new(net.Dialer).DialContext, port); err == nil {
		wire.Splice(ctx, stream, conn)
	}
	return nil
}
