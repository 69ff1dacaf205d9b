package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"pier/internal/scripted"
	"pier/internal/ttytest"
	"pier/runner/audit"
	"pier/sandbox/sandboxtest"
)

// A puppet is a run of `pier -p` whose model the test plays, one call at a time.
type puppet struct {
	t       *testing.T
	cmd     *exec.Cmd
	model   *scripted.Server
	steps   chan scripted.Step
	results chan string
	exited  chan struct{}
	stdout  strings.Builder
	stderr  strings.Builder
}

// puppet starts a run with piped stdio, on a controlling terminal or with none, and waits for its first request.
func (w *world) puppet(t *testing.T, term *ttytest.Terminal, flags ...string) *puppet {
	t.Helper()
	return w.puppetOf(t, "pier", term, flags...)
}

func (w *world) puppetOf(t *testing.T, program string, term *ttytest.Terminal, flags ...string) *puppet {
	t.Helper()
	p := &puppet{t: t, model: scripted.Start(t), steps: make(chan scripted.Step, 1), results: make(chan string, 1), exited: make(chan struct{})}
	for range 100 {
		p.model.Add(scripted.Step{Func: func(request scripted.Request) scripted.Step {
			p.results <- request.News()
			select {
			case step := <-p.steps:
				return step
			case <-p.exited:
				return scripted.Text("too late")
			}
		}})
	}
	w.put(t, filepath.Join(w.PierHome, "models.json"), p.model.ModelsJSON())
	p.cmd = w.command(program, append(flags, "-p", "go")...)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(p.cmd.Environ(), "TERM=xterm"), &p.stdout, &p.stderr
	if term != nil {
		term.Start(p.cmd)
	} else {
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := p.cmd.Start(); err != nil {
			t.Fatal(err)
		}
	}
	go func() { _ = p.cmd.Wait(); close(p.exited) }()
	t.Cleanup(p.kill)
	p.result()
	return p
}

// start has the model call bash, and does not wait.
func (p *puppet) start(command string) { p.steps <- scripted.Bash(command) }

// result waits for what the model is told next.
func (p *puppet) result() told {
	p.t.Helper()
	select {
	case text := <-p.results:
		return told{p.t, text}
	case <-p.exited:
		p.t.Fatalf("pier ended with %v:\n%s", p.cmd.ProcessState, &p.stderr)
	case <-time.After(2 * time.Minute):
		p.t.Fatal("the call never returned")
	}
	return told{}
}

func (p *puppet) bash(command string) told {
	p.t.Helper()
	p.start(command)
	return p.result()
}

func (p *puppet) tool(name string, arguments ...any) told {
	p.t.Helper()
	p.steps <- scripted.Calls(scripted.Tool(name, arguments...))
	return p.result()
}

// finish ends the run with a reply, and returns pier's stderr.
func (p *puppet) finish(reply string) told {
	p.t.Helper()
	p.steps <- scripted.Text(reply)
	if <-p.exited; !p.cmd.ProcessState.Success() {
		p.t.Errorf("pier ended with %v:\n%s", p.cmd.ProcessState, &p.stderr)
	}
	return told{p.t, p.stderr.String()}
}

func (p *puppet) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// told is text to make assertions about.
type told struct {
	t    *testing.T
	text string
}

func (s told) has(parts ...string) told {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, s.text)
		}
	}
	return s
}

func (s told) lacks(parts ...string) told {
	s.t.Helper()
	for _, part := range parts {
		if strings.Contains(s.text, part) {
			s.t.Errorf("%q is in:\n%s", part, s.text)
		}
	}
	return s
}

// put writes a file, named from the project's root or absolutely.
func (w *world) put(t *testing.T, name, content string) {
	t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(w.Project, name)
	}
	err := os.MkdirAll(filepath.Dir(name), 0o755)
	if err == nil {
		err = os.WriteFile(name, []byte(content), 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// onHost returns the content of a project's file, or "absent".
func (w *world) onHost(t *testing.T, name string) told {
	data, err := os.ReadFile(filepath.Join(w.Project, name))
	if err != nil {
		return told{t, "absent"}
	}
	return told{t, string(data)}
}

func (w *world) awaitOnHost(t *testing.T, name string) {
	t.Helper()
	sandboxtest.Eventually(t, name+" exists", func() bool { return w.onHost(t, name).text != "absent" })
}

// userPolicy replaces the user's policy.
func (w *world) userPolicy(t *testing.T, rules ...string) {
	t.Helper()
	w.put(t, filepath.Join(w.PierHome, "policy.yaml"), fmt.Sprintf("sandbox: {image: %q}\n%s\n", sandboxtest.Image(t), strings.Join(rules, "\n")))
}

// audited returns the project's records, from a log that verifies.
func (w *world) audited(t *testing.T) (records []audit.Record) {
	t.Helper()
	w.run(t, "pier", "audit", "--verify")
	for line := range strings.Lines(w.run(t, "pier", "audit", "--json")) {
		var record audit.Record
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		records = append(records, record)
	}
	return records
}

// An echoSite answers any name with "reached NAME" and the request's Authorization header.
type echoSite struct {
	address string
	hits    atomic.Int32
	lastKey atomic.Value
}

func startEchoSite(t *testing.T) *echoSite {
	site := &echoSite{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site.hits.Add(1)
		site.lastKey.Store(r.Header.Get("Authorization"))
		fmt.Fprintln(w, "reached", r.Host, r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	site.address = server.Listener.Addr().String()
	return site
}

// as returns a network.hosts entry that leads the names to the site. It allows none of them.
func (s *echoSite) as(names ...string) string {
	var entries []string
	for _, name := range names {
		entries = append(entries, fmt.Sprintf("%s: %q", name, s.address))
	}
	return "hosts: {" + strings.Join(entries, ", ") + "}"
}
