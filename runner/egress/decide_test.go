package egress

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"pier/runner/approve"
	"pier/sandbox/wire"
)

func TestTwentyConnectionsWaitForOneAnswer(t *testing.T) {
	r := newRig(t, "")
	r.web(hello)
	var conns []net.Conn
	for range 20 {
		conns = append(conns, r.open(wire.DoorProxy, "", 0))
	}
	var sent, served sync.WaitGroup
	sent.Add(len(conns))
	r.answersBy(func(context.Context, approve.Question) (approve.Answer, error) {
		sent.Wait()
		if _, lookups, _ := r.seen(); len(lookups) > 0 {
			t.Errorf("looked up %v before the answer", lookups)
		}
		return approve.Answer{Scope: approve.Once}, nil
	})
	for _, conn := range conns {
		served.Go(func() {
			fmt.Fprint(conn, "CONNECT a.test:443 HTTP/1.1\r\n\r\n")
			sent.Done()
			if status := raw(conn, ""); status != http.StatusOK {
				t.Errorf("got %d", status)
			}
		})
	}
	served.Wait()
	if questions, _, _ := r.seen(); len(questions) != 1 || questions[0].Subject != "a.test:443" || questions[0].Kind != approve.Host {
		t.Errorf("asked %+v", questions)
	}
}

func TestHowLongAnAnswerLasts(t *testing.T) {
	for scope, want := range map[approve.Scope]int{approve.No: 2, approve.Once: 2, approve.Run: 1, approve.Always: 1} {
		r := newRig(t, "")
		r.web(hello)
		r.answers(approve.Answer{Scope: scope, Reason: "use the mirror"})
		for range 2 {
			for range 2 {
				if got := get(r.plainClient(), "https://a.test"); (got.status == http.StatusOK) != (scope != approve.No) {
					t.Errorf("after %q: %d %s", scope, got.status, got.body)
				}
			}
			if scope == approve.No {
				r.wantRefusal("the user said no", "use the mirror")
			}
			r.nextCall()
		}
		if questions, _, _ := r.seen(); len(questions) != want {
			t.Errorf("after %q: %d questions in two calls, want %d", scope, len(questions), want)
		}
	}
}

func TestAYesCoversOneHostAndBeatsNoRule(t *testing.T) {
	r := newRig(t, "network: {deny: [{host: a.test, methods: [DELETE]}]}")
	r.web(hello)
	r.answers(approve.Answer{Scope: approve.Run})
	r.wantOK(get(r.plainClient(), "https://a.test"))
	r.answers(approve.Answer{})
	send(r.plainClient(), http.MethodDelete, "https://a.test", "")
	r.wantRefusal("network.deny")
	for _, url := range []string{"https://b.a.test", "https://a.test:8443"} {
		get(r.plainClient(), url)
		r.wantRefusal("the user said no")
	}
	r.setPolicy("network: {otherwise: deny}")
	get(r.plainClient(), "https://a.test")
	r.wantRefusal("network.otherwise")
}

func TestRequestBeyondItsRuleIsAQuestion(t *testing.T) {
	r := newRig(t, allowLimited)
	r.web(hello)
	r.answers(approve.Answer{Scope: approve.Once})
	r.wantOK(send(r.plainClient(), http.MethodPut, "https://a.test/package", "x"))
	questions, _, _ := r.seen()
	wantWords(t, fmt.Sprint(questions), "PUT /package", "every method and path")
}

func TestOpenQuestionEndsWithItsCall(t *testing.T) {
	r := newRig(t, "")
	asking := make(chan struct{})
	r.answersBy(func(ctx context.Context, _ approve.Question) (approve.Answer, error) {
		close(asking)
		<-ctx.Done()
		return approve.Answer{}, ctx.Err()
	})
	conn := r.open(wire.DoorName, "a.test", 443)
	<-asking
	conn.Close()
	r.wantRefusal("a.test:443", "ended before the user answered")
}

func TestUntracedConnectionGetsNothingOfOneRun(t *testing.T) {
	r := newRig(t, "")
	r.setPolicy("network: {allow: [shared.test]}", "*.flag.test")
	r.web(hello)
	r.answers(approve.Answer{Scope: approve.Run})
	urls := []string{"https://asked.test", "https://a.flag.test", "http://a.flag.test"}
	for _, url := range urls {
		r.wantOK(get(r.plainClient(), url))
	}
	r.untraced = true
	r.wantOK(get(r.plainClient(), "https://shared.test"))
	for _, url := range urls {
		get(r.plainClient(), url)
		r.wantRefusal("cannot be traced")
	}
}

func TestStricterPolicyEndsOpenConnections(t *testing.T) {
	r := newRig(t, "network: {allow: ['a.test:7', 'b.test:7'], host_ports: [7]}")
	for _, address := range []string{publicAddress + ":7", "[::1]:7"} {
		r.tcpAt(address, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	}
	echoes := func(conn net.Conn) bool {
		fmt.Fprint(conn, "!")
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}
	kept, dropped, hostPort := r.open(wire.DoorName, "a.test", 7), r.open(wire.DoorName, "b.test", 7), r.open(wire.DoorHostPort, "", 7)
	if !echoes(kept) || !echoes(dropped) || !echoes(hostPort) {
		t.Fatal("an allowed connection does not work")
	}
	r.setPolicy("network: {allow: ['a.test:7']}")
	r.nextCall()
	for _, conn := range []net.Conn{dropped, hostPort} {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("the connection stayed open: %v", err)
		}
	}
	if !echoes(kept) {
		t.Error("a connection that is still allowed was ended")
	}
	if echoes(r.open(wire.DoorHostPort, "", 7)) {
		t.Error("a port that is not listed was reached")
	}
	r.wantRefusal("localhost:7", "host_ports")
}

func TestLookupsAreAnsweredWithPortsAndAccountedFor(t *testing.T) {
	r := newRig(t, "network: {allow: ['db.test:5432'], deny: [bad.test]}")
	lookUp := func(name string) (ports []int, err error) {
		stream := must(r.session.Open(t.Context(), wire.KindNetLookup, name))
		defer stream.Close()
		_, err = stream.Receive(&ports, 0)
		return ports, err
	}
	if ports := must(lookUp("DB.test")); fmt.Sprint(ports) != "[443 80 5432]" {
		t.Errorf("got ports %v", ports)
	}
	wantWords(t, fmt.Sprint(r.nextCall().Notices), "only on ports 5432")
	must(lookUp("unknown.test"))
	r.wantRefusal("connect to unknown.test.", "--allow unknown.test:PORT")
	must(lookUp("bad.test"))
	r.wantRefusal("network.deny")
	must(lookUp("bad.test"))
	get(r.plainClient(), "https://bad.test")
	r.wantRefusal("bad.test:443")
	r.answers(approve.Answer{Scope: approve.Run})
	r.record("granted.test")
	get(r.plainClient(), "https://granted.test")
	r.nextCall()
	must(lookUp("granted.test"))
	if report := r.nextCall(); len(report.Refused) > 0 {
		t.Errorf("a granted name was reported as refused: %+v", report)
	}
	if _, err := lookUp("a\x1b[2J.test"); err == nil {
		t.Error("a name with an escape was accepted")
	}
	_, lookups, _ := r.seen()
	wantList(t, "lookups", lookups, "granted.test")
}

func TestEventsBetweenCallsGoToTheNext(t *testing.T) {
	r := newRig(t, "")
	r.End(r.mark)
	get(r.plainClient(), "https://a.test")
	r.mark = r.Begin(t.Context())
	r.wantRefusal("a.test")
	if report := r.nextCall(); len(report.Refused) > 0 {
		t.Errorf("reported twice: %+v", report)
	}
}

func TestReportsAndQuestionsAreBounded(t *testing.T) {
	r := newRig(t, "")
	client := r.plainClient()
	for i := range maxAnswers + 10 {
		get(client, fmt.Sprintf("http://h%d.test/%s", i, strings.Repeat("x", 1000)))
	}
	report := r.nextCall()
	if questions, _, _ := r.seen(); len(report.Refused) != maxEntries || report.Omitted != maxAnswers+10-maxEntries || len(questions) != maxAnswers {
		t.Errorf("%d refusals, %d omitted, %d questions", len(report.Refused), report.Omitted, len(questions))
	}
}
