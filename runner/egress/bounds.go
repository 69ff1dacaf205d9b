package egress

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"pier/sandbox/wire"
)

// What one run's sandbox can make the host hold, whatever it sends. [wire.MaxStreams] bounds its connections.
const (
	maxRequests    = 1024 // in flight, over all connections; more wait
	maxSockets     = 2048
	maxLookups     = 128 // at once; more wait
	maxHeaderBytes = 256 << 10
	// maxHeld is the memory of all requests that are arriving, waiting or in flight.
	maxHeld = 64 << 20
	// What a request and a line of its header take, besides their text.
	requestWeight, lineWeight = 16 << 10, 128
	// maxReplay is the largest body that is kept, to be sent again with a renewed secret, and maxReplays is all of them.
	maxReplay, maxReplays = 1 << 20, 32 << 20

	// An HTTP/2 server sends a window's worth whether or not the sandbox reads. Only a few replies at a time get the
	// wide one, which a long download needs.
	wideWindow, narrowWindow = 4 << 20, 128 << 10
	maxWide                  = 32
	// uploadWindow is the same for a connection from the sandbox, which is too near to need more.
	uploadWindow = 256 << 10
)

type bounds struct {
	requests, sockets, lookups, held, replays, wide *semaphore.Weighted
}

func newBounds() bounds {
	of := semaphore.NewWeighted
	return bounds{of(maxRequests), of(maxSockets), of(maxLookups), of(maxHeld), of(maxReplays), of(maxWide)}
}

// takeUntil takes n of a bound until ctx ends, if there is room.
func takeUntil(ctx context.Context, bound *semaphore.Weighted, n int64) bool {
	if !bound.TryAcquire(n) {
		return false
	}
	context.AfterFunc(ctx, func() { bound.Release(n) })
	return true
}

var errTooManySockets = fmt.Errorf("the sandbox already has %d connections to other hosts", maxSockets)

// A countingDialer fails past maxSockets. To wait would hold memory for requests that have been given up.
type countingDialer struct {
	Dialer
	sockets *semaphore.Weighted
}

func (d countingDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if !d.sockets.TryAcquire(1) {
		return nil, errTooManySockets
	}
	conn, err := d.Dialer.DialContext(ctx, network, address)
	if err != nil {
		d.sockets.Release(1)
		return nil, err
	}
	return &socket{conn, sync.OnceFunc(func() { d.sockets.Release(1) })}, nil
}

// A socket is a connection that tells when it is closed.
type socket struct {
	net.Conn
	closed func()
}

func (s *socket) CloseWrite() error { return wire.CloseWrite(s.Conn) }

func (s *socket) Close() error {
	defer s.closed()
	return s.Conn.Close()
}

// hold takes memory for a request. If there is none left, the caller ends the connection: a reply could be left unread.
func (p *Proxy) hold(size int) bool {
	if !p.bounds.held.TryAcquire(int64(size)) {
		p.journal.notice(fmt.Sprintf("Connections were closed, because the sandbox's open requests took more than %d MB of the host's memory.", maxHeld>>20))
		return false
	}
	return true
}

func weightOf(r *http.Request) int {
	weight := requestWeight + 2*len(r.RequestURI) + len(r.Host) + len(r.Method) + lineWeight*len(r.Trailer)
	for name, values := range r.Header {
		for _, value := range values {
			weight += lineWeight + len(name) + len(value)
		}
	}
	return weight
}

// A headerMeter holds memory for an HTTP/1 header while it arrives. Parsed, short lines take many times their size.
type headerMeter struct {
	replayConn
	proxy *Proxy

	mu     sync.Mutex
	paused bool
	held   int
}

func (m *headerMeter) Read(p []byte) (int, error) {
	n, err := m.replayConn.Read(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.paused {
		weight := 2*n + lineWeight*bytes.Count(p[:n], []byte("\n"))
		if !m.proxy.hold(weight) {
			return 0, net.ErrClosed
		}
		m.held += weight
	}
	return n, err
}

// pause gives back what is held, and says whether what follows is other than a header.
func (m *headerMeter) pause(paused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.proxy.bounds.held.Release(int64(m.held))
	m.paused, m.held = paused, 0
}
