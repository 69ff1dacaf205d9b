package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
)

// serveHTTP serves the requests on conn until it ends.
func (c *client) serveHTTP(ctx context.Context, conn net.Conn, at site) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	x := &exchange{client: c, ctx: ctx, site: at}
	meter := &headerMeter{replayConn: replayConn{Conn: conn}, proxy: c.Proxy}
	defer meter.pause(true)
	// The server knows HTTP/2 by the connection's type. That protocol bounds a header's parsed size itself.
	if secure, ok := conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
		conn = meter
	}

	ended := make(chan struct{})
	var hijacked, multiplexed atomic.Bool
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if hijacked.Load() {
					close(ended)
				}
			}()
			multiplexed.Store(r.ProtoMajor == 2)
			meter.pause(true)
			weight := weightOf(r)
			if !c.hold(weight) {
				conn.Close()
				panic(http.ErrAbortHandler)
			}
			defer c.bounds.held.Release(int64(weight))
			x.serve(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(ended)
			} else if state == http.StateIdle && !multiplexed.Load() {
				meter.pause(false)
			}
			hijacked.Store(state == http.StateHijacked)
		},
		BaseContext: func(net.Listener) context.Context { return ctx },
		Protocols:   new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 100, MaxReadFrameSize: 64 << 10, MaxReceiveBufferPerConnection: uploadWindow, MaxReceiveBufferPerStream: uploadWindow,
		},
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(at.scheme == "https")
	server.Protocols.SetUnencryptedHTTP2(at.scheme == "http")
	listener := &oneConn{conn: conn, addr: conn.LocalAddr()}
	_ = server.Serve(listener) // returns as soon as it has the connection
	if listener.conn == nil {
		<-ended
	}
}

// oneConn is a listener with a single connection to give.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
