package main

import (
	"context"
	"strings"
	"time"

	"pier/internal/scripted"
)

const paragraph = "Some **words** about the `code`, which go on for long enough to be wrapped on a terminal of a hundred columns or so.\n\n" +
	"```go\nfunc add(a, b int) int {\n\treturn a + b\n}\n```\n\n"

func terminal(t *trial) {
	p := t.seen("")
	for range t.repeats(5) {
		p.atKeyboard(false, func(_ *screen, ready time.Duration) { t.time("first frame that takes typing", lead(5), ready) })
	}

	messages := t.size(2000)
	p.storeSession(func(s *sessionFile) {
		for range messages / 2 {
			s.user("Go on.")
			s.assistant(paragraph)
		}
	})
	label, lastWord := count(messages)+" messages: ", p.lastWord()
	reply := scripted.Step{Text: strings.Repeat(paragraph, t.size(20)) + lastWord, Chunk: 10}
	p.model.load([]turn{{Step: reply, pace: 10 * time.Millisecond}})
	p.atKeyboard(true, func(s *screen, ready time.Duration) {
		t.time(label+"first frame", lead(5), ready)
		cpuDuring := func(work func()) time.Duration {
			before := cpuTime(s.cmd.Process.Pid)
			work()
			return cpuTime(s.cmd.Process.Pid) - before
		}
		rest := time.Duration(t.size(2000)) * time.Millisecond
		time.Sleep(rest) // for the start's work to end
		t.record(label+"CPU when idle, ms a second", goal{Under: 1}, ms(cpuDuring(func() { time.Sleep(rest) }))/rest.Seconds())
		for key := range t.repeats(31) {
			time.Sleep(53 * time.Millisecond) // out of step with any frame rate
			letter := string(rune('а' + key))
			t.time(label+"key to screen", lead(2), p.echo(s, letter, letter))
		}
		t.time(label+"CPU for a streamed reply", lead(2), cpuDuring(func() { p.echo(s, "\r", lastWord) }))
	})
	_, request, _, err := p.model.finish()
	t.check(err)
	if sent := strings.Count(request, "func add"); sent != messages/2 {
		t.failf("the session came back with %d of %d replies", sent, messages/2)
	}
}

// atKeyboard opens the interface, and says how long that took to show a typed key.
func (p *place) atKeyboard(resume bool, use func(s *screen, ready time.Duration)) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	argv := p.argv(resume)
	began := time.Now()
	s, err := startScreen(p.commandIn(ctx, argv[0], argv[1:]...))
	p.check(err)
	defer s.stop()
	// Until the program asks for pastes, the terminal itself would echo.
	p.echo(s, "", "\x1b[?2004h")
	p.echo(s, "Я", "Я")
	use(s, time.Since(began))
}

// echo types keys, and returns how long it takes for some text to be drawn.
func (t *trial) echo(s *screen, keys, text string) time.Duration {
	began := time.Now()
	s.press(keys)
	drawn, err := s.await(text)
	if err != nil {
		t.failf("%w, after %q", err, tail(s.recent()))
	}
	return drawn.Sub(began)
}
