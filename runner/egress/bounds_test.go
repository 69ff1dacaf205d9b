package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"pier/runner/approve"
	"pier/sandbox/wire"
)

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

// awaitFree waits until all of a bound has been given back.
func (r *rig) awaitFree(bound *semaphore.Weighted, size int64) {
	r.Helper()
	r.await("a bound is free", func() bool { return bound.TryAcquire(size) })
	bound.Release(size)
}

func (r *rig) awaitNotice(words string) {
	r.Helper()
	r.await("there is a notice of "+words, func() bool { return strings.Contains(fmt.Sprint(r.nextCall().Notices), words) })
}

func TestUnfinishedHeadersShareOneBound(t *testing.T) {
	r := newRig(t, allowWhole)
	r.web(hello)
	var conns []net.Conn
	for range 12 {
		conn := r.open(wire.DoorProxy, "", 0)
		_, _ = io.WriteString(conn, "GET http://a.test/ HTTP/1.1\r\n"+strings.Repeat("a:\n", 70_000)) // the proxy may hang up before the end
		conns = append(conns, conn)
	}
	r.awaitNotice("64 MB")
	for _, conn := range conns {
		conn.Close()
	}
	r.awaitFree(r.bounds.held, maxHeld)
	// A body is no header, however many lines it has, and a long header is no fault.
	client := r.plainClient()
	r.web(func(_ http.ResponseWriter, request *http.Request) { must(io.Copy(io.Discard, request.Body)) })
	for range 2 {
		r.wantOK(send(client, http.MethodPost, "http://a.test", strings.Repeat("\n", 1<<20), "Cookie", strings.Repeat("a", 200<<10)))
	}
}

// multiplexed returns a client with one HTTP/2 connection, on which requests for /ok/wait get no reply and are counted.
func (r *rig) multiplexed(arrived *atomic.Int32) (*http.Client, net.Conn) {
	r.web(func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/ok/wait" {
			arrived.Add(1)
			<-request.Context().Done()
		}
	})
	stream, client := r.open(wire.DoorName, "a.test", 443), r.client(style{wire.DoorName, true})
	var dialled atomic.Bool
	client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return stream, nil
	}
	r.wantOK(get(client, "https://a.test"))
	return client, stream
}

func TestWaitingRequestsShareOneBound(t *testing.T) {
	r := newRig(t, allowLimited)
	client, stream := r.multiplexed(new(atomic.Int32))
	// Others have taken all but the room for a few.
	const taken = maxHeld - 5*requestWeight
	check(r.bounds.held.Acquire(t.Context(), taken))
	var requests sync.WaitGroup
	for range 10 {
		requests.Go(func() { get(client, "https://a.test/ok/wait") })
	}
	r.awaitNotice("64 MB")
	stream.Close()
	requests.Wait()
	r.awaitFree(r.bounds.held, maxHeld-taken)
}

func TestSocketsEndWithTheSandboxsConnection(t *testing.T) {
	r := newRig(t, allowLimited)
	var arrived atomic.Int32
	client, stream := r.multiplexed(&arrived)
	var requests sync.WaitGroup
	for range maxWide + 2 {
		requests.Go(func() { get(client, "https://a.test/ok/wait") })
	}
	r.await("all requests have arrived", func() bool { return arrived.Load() >= maxWide+2 })
	stream.Close()
	requests.Wait()
	r.awaitFree(r.bounds.sockets, maxSockets)
	r.awaitFree(r.bounds.wide, maxWide)

	check(r.bounds.sockets.Acquire(t.Context(), maxSockets))
	wantWords(t, get(r.plainClient(), "https://a.test").body, "too many lookups and connections")
	if _, err := r.config.Dialer.DialContext(t.Context(), "tcp", publicAddress+":443"); !errors.Is(err, errTooManySockets) {
		t.Errorf("one socket more: %v", err)
	}
}

func TestAFloodOfNamesRaisesFewQuestions(t *testing.T) {
	r := newRig(t, "")
	r.answers(approve.Answer{})
	conn := r.open(wire.DoorProxy, "", 0)
	for i := range 2 * maxAnswers {
		if status := raw(conn, fmt.Sprintf("HEAD http://h%d.test/ HTTP/1.1\r\nHost: a\r\n\r\n", i)); status != http.StatusForbidden {
			t.Fatalf("got status %d", status)
		}
	}
	questions, lookups, _ := r.seen()
	if report := r.nextCall(); len(questions) != maxAnswers || len(lookups) > 0 || len(report.Refused) != maxEntries || report.Omitted != 2*maxAnswers-maxEntries {
		t.Errorf("%d questions, %d lookups, %d refusals and %d left out", len(questions), len(lookups), len(report.Refused), report.Omitted)
	}
}

// gRPC sends an error as one header that ends the stream, and its clients take it in no other form.
func TestAReplyOfOnlyAHeaderStaysOneFrame(t *testing.T) {
	r := newRig(t, allowLimited)
	r.web(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"], w.Header()["Grpc-Status"] = nil, []string{"5"}
	})
	client := r.client(style{wire.DoorName, true})
	for range 200 {
		if got := get(client, "https://a.test"); got.status != http.StatusOK || got.ContentLength != 0 {
			t.Fatalf("the header did not end the stream: %+v", got.Response)
		}
	}
}

func TestAnEncryptedNameNeverReachesTheServer(t *testing.T) {
	r := newRig(t, allowLimited)
	r.web(hello)
	// pier answers as the name that it can see, so a client that meant another learns that it was turned down.
	config := encrypting("a.test", "b.test")
	config.RootCAs = r.trust()
	if err := tls.Client(r.open(wire.DoorName, "a.test", 443), config).Handshake(); !errors.As(err, new(*tls.ECHRejectionError)) {
		t.Errorf("got %v", err)
	}
}
