package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/session"
	"pier/internal/scripted"
	"pier/sandbox/docker"
	"pier/sandbox/sandboxtest"
)

// TestSession uses one project, and so one container, for all of its cases.
func TestSession(t *testing.T) {
	suite := sandboxtest.New(t, docker.New)
	home := suite.NewHome(t)
	t.Setenv("HOME", t.TempDir())
	base := agent.Config{Dir: t.TempDir(), Home: string(home), Sandbox: agent.Sandbox{Image: suite.Image}}

	for name, test := range map[string]func(*testing.T, starter){
		"queues": testQueues, "abort": testAbort, "retry": testRetry, "cut-offs": testCutOffs,
		"model": testSwitchModel, "branches": testBranches, "bash": testBash, "several calls": testSeveralCalls, "decide": testDecide,
		"forgetting": testForgetting,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(tools []agent.Tool, steps ...scripted.Step) (*agent.Session, *scripted.Server) {
				model := scripted.Start(t, steps...)
				check(t, os.WriteFile(home.Path("models.json"), []byte(model.ModelsJSON()), 0o600))
				check(t, os.WriteFile(home.Path("settings.json"), []byte(`{"compaction": {"keepRecentTokens": 1}}`), 0o600))
				config := base
				config.Tools = tools
				s, err := agent.New(config)
				check(t, err)
				t.Cleanup(func() { check(t, s.Close()) })
				return s, model
			})
		})
	}
}

type starter func([]agent.Tool, ...scripted.Step) (*agent.Session, *scripted.Server)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func prompt(t *testing.T, s *agent.Session, text string) {
	t.Helper()
	_, err := s.Prompt(t.Context(), text)
	check(t, err)
}

func wantContext(t *testing.T, s *agent.Session, want string) {
	t.Helper()
	var parts []string
	for _, m := range s.Tree().Context().Messages {
		if text := m.Text() + m.Summary + m.Output; text != "" {
			parts = append(parts, strings.TrimSpace(text))
		}
	}
	if got := strings.Join(parts, ", "); got != want {
		t.Errorf("the context is %q, want %q", got, want)
	}
}

func on[E agent.Event](s *agent.Session, do func(E)) (stop func()) {
	return s.Subscribe(func(event agent.Event) {
		if e, ok := event.(E); ok {
			do(e)
		}
	})
}

func echo(run func()) []agent.Tool {
	return []agent.Tool{{Name: "echo", Run: func(_ context.Context, call agent.Call) (agent.Result, error) {
		run()
		return agent.Text(string(call.Arguments)), nil
	}}}
}

func testQueues(t *testing.T, start starter) {
	s, _ := start(echo(func() {}), scripted.Calls(scripted.Tool("echo", "n", 1), scripted.Tool("echo", "n", 2)),
		scripted.Text("a"), scripted.Text("b"), scripted.Text("c"))
	var stop func()
	stop = on(s, func(agent.ToolStart) {
		stop()
		s.FollowUp("later")
		s.Steer("left")
		s.Steer("right")
		if _, err := s.Accept(t.Context(), "meanwhile"); !errors.Is(err, agent.ErrBusy) {
			t.Errorf("a second prompt: %v", err)
		}
	})
	var queues []string
	on(s, func(e agent.QueueUpdate) { queues = append(queues, fmt.Sprint(len(e.Steering), len(e.FollowUp))) })
	prompt(t, s, "go")
	wantContext(t, s, `go, {"n":1}, {"n":2}, left, a, right, b, later, c`)
	if got := strings.Join(queues, ", "); got != "0 1, 1 1, 2 1, 1 1, 0 1, 0 0" {
		t.Errorf("queue lengths: %s", got)
	}
}

func testAbort(t *testing.T, start starter) {
	ran := false
	s, _ := start(echo(func() { ran = true }), scripted.Step{Text: "half", Tool: "echo", Args: []byte(`{"n":1}`), Stall: true}, scripted.Text("ok"))
	stop := on(s, func(agent.MessageUpdate) { s.Abort() })
	var settled agent.AgentSettled
	on(s, func(e agent.AgentSettled) { settled = e })
	reply, err := s.Prompt(t.Context(), "go")
	if !errors.Is(err, agent.ErrAborted) || reply.StopReason != llm.StopAborted || !settled.Aborted || ran {
		t.Errorf("got %v, %s, %+v, and the tool ran: %v", err, reply.StopReason, settled, ran)
	}
	stop()
	prompt(t, s, "again")
}

func testRetry(t *testing.T, start starter) {
	s, model := start(nil, scripted.Step{Status: 429, RetryAfter: "5"})
	on(s, func(e agent.RetryStart) {
		if e.DelayMs < 5000 {
			t.Errorf("waits %d ms", e.DelayMs)
		}
		s.AbortRetry()
	})
	if _, err := s.Prompt(t.Context(), "go"); err == nil || !strings.Contains(err.Error(), "429") || len(model.Requests()) != 1 {
		t.Errorf("got %v after %d requests", err, len(model.Requests()))
	}
}

func testCutOffs(t *testing.T, start starter) {
	cut := scripted.Step{Tool: "echo", Args: []byte(`{"n":1}`), Length: true}
	s, model := start(echo(func() { t.Error("a call that was cut off ran") }), cut, cut, cut)
	if _, err := s.Prompt(t.Context(), "go"); !errors.Is(err, agent.ErrCutOff) || len(model.Requests()) != 3 {
		t.Errorf("got %v after %d requests", err, len(model.Requests()))
	}
}

func testSwitchModel(t *testing.T, start starter) {
	s, model := start(echo(func() {}), scripted.Step{Thinking: "hm", Tool: "echo", Args: []byte(`{}`)}, scripted.Text("a"), scripted.Text("b"))
	check(t, s.SetModel("scripted/responses:high"))
	prompt(t, s, "one")
	check(t, s.SetModel("scripted/messages"))
	prompt(t, s, "two")
	first := s.Tree().Path()
	check(t, s.Reset(""))
	check(t, s.SetModel("scripted/m"))
	check(t, s.Switch(first))
	if got := fmt.Sprintln(model.Last().API, s.Model(), s.Thinking()); got != "anthropic-messages scripted/messages high\n" {
		t.Errorf("got %s", got)
	}
}

func testBranches(t *testing.T, start starter) {
	s, _ := start(nil, scripted.Text("a"), scripted.Text("b"),
		scripted.Step{Expect: []string{"two", "the names"}, Forbid: []string{"[user]\none"}, Text: "detour"}, scripted.Text("c"),
		scripted.Step{Expect: []string{"detour"}, Forbid: []string{"three"}, Text: "so far"}, scripted.Step{Expect: []string{"so far", "three"}, Text: "notes"})
	prompt(t, s, "one")
	prompt(t, s, "two")
	entries := s.Tree().Context().Entries
	two := entries[len(entries)-2].ID

	text, err := s.Navigate(t.Context(), two, agent.Navigation{Summarise: true, Focus: "the names"})
	if check(t, err); text != "two" {
		t.Errorf("the text to edit is %q", text)
	}
	prompt(t, s, "three")
	wantContext(t, s, "one, a, detour, three, c")
	_, err = s.Compact(t.Context(), "")
	check(t, err)
	wantContext(t, s, "notes, c")

	original := s.Tree().Path()
	_, err = s.Fork(two)
	check(t, err)
	wantContext(t, s, "one, a")
	saved, err := session.Read(original, func(notice string) { t.Error(notice) })
	if check(t, err); saved.Stats().UserMessages != 3 || s.Tree().Header().Parent != original {
		t.Errorf("the original has %+v, and the fork comes from %q", saved.Stats(), s.Tree().Header().Parent)
	}
}

func testBash(t *testing.T, start starter) {
	var s *agent.Session
	var streamed strings.Builder
	s, _ = start(echo(func() {
		m, err := s.Bash(t.Context(), "pwd; exit 7", agent.BashOptions{Output: func(delta string) { streamed.WriteString(delta) }})
		if err != nil || *m.ExitCode != 7 || streamed.String() != "/workspace\n" {
			t.Errorf("got %+v, %v, and streamed %q", m, err, &streamed)
		}
	}), scripted.Calls(scripted.Tool("echo")), scripted.Text("a"))
	prompt(t, s, "go")
	// It waited for the run to end, so as not to part the call from its result.
	wantContext(t, s, "go, {}, a, /workspace")
}

func testForgetting(t *testing.T, start starter) {
	for _, forget := range []bool{false, true} {
		full := scripted.Calls(scripted.Tool("echo"))
		full.Input = 100_000_000
		s, _ := start(echo(func() {}), scripted.Calls(scripted.Tool("echo")), full, scripted.Text("notes"), scripted.Text("a"))
		if forget {
			s.ForgetCompacted()
		}
		var end agent.AgentEnd
		on(s, func(e agent.AgentEnd) { end = e })
		prompt(t, s, "go")
		if n := len(end.Messages); (n == 1) != forget || s.Tree().Context().Fresh == 0 {
			t.Errorf("the end has %d messages; forgetting: %v", n, forget)
		}
	}
}
