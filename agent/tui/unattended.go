package tui

import (
	"context"
	"errors"
	"io"
	"strings"

	"pier/agent"
	"pier/agent/llm"
	"pier/agent/mode"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/internal/phrase"
	"pier/runner/approve"
	"pier/runner/audit"
)

// Detached is a run that was there before the interface, and goes on after it.
type Detached interface {
	Session() *agent.Session
	// Join passes the run's questions and notices to the interface until leave is called.
	Join(asker approve.Asker, notices io.Writer) (leave func())
	// Accept starts work on a prompt, and Wait returns what the latest work ended with.
	Accept(mode.Prompt) error
	Wait(context.Context) error
}

// visit is the interface's stay in a detached run.
type visit struct {
	leave     func()
	arriving  bool         // so a call with no result may yet get one
	lastShown *llm.Message // on arrival; its event may still come
}

// join is [model.open] for a session that is at work already.
func (m *model) join(run Detached) {
	m.session, m.runner = run.Session(), run.Session().Runner()
	m.loadThemes()
	var unsubscribe func()
	m.session.BetweenEvents(func() {
		unsubscribe = m.session.Subscribe(m.listen)
		m.arriving = true
		m.showSession()
		m.arriving, m.queue = false, m.session.Queue()
	})
	leave := run.Join(asker{m}, &m.notices)
	m.runner.Watch(func(record audit.Record) { m.mail.post(func() { m.recorded(record) }) })
	m.leave = func() {
		leave()
		unsubscribe()
		m.runner.Watch(func(audit.Record) {})
	}
	m.note(theme.Muted, "Attached. /detach leaves the run going.")
	if n := len(m.runner.Tally().Unanswered); n > 0 {
		m.note(theme.Warning, phrase.Count(n, "question")+" had nobody to answer; /refused asks again.")
	}
	m.awaitSandbox()
	m.work("Working", func(ctx context.Context) (func(), error) { return nil, run.Wait(ctx) })
}

// accept starts on a prompt, and returns what waits for the end of that work.
func (m *model) accept(prompt mode.Prompt) (wait func(context.Context) error, err error) {
	if run := m.config.Detached; run != nil {
		return run.Wait, run.Accept(prompt)
	}
	carryOut, err := m.session.Accept(m.ctx, prompt.Text, prompt.Images...)
	return func(ctx context.Context) error {
		_, err := carryOut()
		if ctx.Err() == nil && !errors.Is(err, agent.ErrAborted) {
			m.session.NotifyEnd(err)
		}
		return err
	}, err
}

// endIfSpent quits once a budget has run out. With a draft to be saved, it leaves the moment to the user.
func (m *model) endIfSpent(err error) {
	if errors.Is(err, agent.ErrBudget) && m.config.Detached == nil {
		if m.failure = err; m.editor.Text() == "" {
			m.quit(err)
		}
	}
}

func (m *model) detach(string) {
	if m.config.Detached == nil {
		m.failed(errors.New("only a run that was started with --detach can be left going; quit, and run `pier -c --detach`"))
		return
	}
	m.quit(nil)
}

// setGoal is /goal.
func (m *model) setGoal(text string) {
	switch current := m.session.Goal(); {
	case strings.EqualFold(text, "off"):
		m.session.SetGoal(agent.Goal{})
		m.note(theme.Muted, "There is no goal now.")
	case agent.ParseGoal(text) != agent.Goal{}:
		m.send(mode.Prompt{Text: m.session.TakeGoal("/goal " + text)}, true)
	case current.String() == "":
		m.note(theme.Muted, "There is no goal. Set one with /goal !COMMAND or /goal WORDS.")
	default:
		m.note(theme.Muted, "The goal: "+current.String()+" (/goal off removes it)")
	}
}

func (m *model) showReport(string) {
	m.report("This run so far", reportSoFar(m.session), transcript.Verbatim)
}

// reportSoFar has no outcome yet.
func reportSoFar(s *agent.Session) string {
	sofar := s.Report(nil)
	_, lists, _ := strings.Cut(sofar.Text(), "\n")
	return sofar.Spending() + "\n" + lists
}

// askRefused puts again each question that nobody answered, and tells the model of those that now get a yes.
func (m *model) askRefused(string) {
	topics := m.runner.Tally().Unanswered
	if len(topics) == 0 {
		m.flash("Nothing was refused for want of an answer")
		return
	}
	m.spawn(func(ctx context.Context) func() {
		var allowed []string
		var failures error
		for _, topic := range topics {
			answer, _ := asker{m}.Ask(ctx, approve.Question{Kind: topic.Kind, Subject: topic.Subject, Ahead: true}) // an error is a no
			if !answer.Yes() {
				continue
			}
			if err := m.runner.Approve(ctx, topic); err != nil {
				failures = errors.Join(failures, err)
			} else {
				allowed = append(allowed, topic.String())
			}
		}
		return func() {
			if m.failed(failures); len(allowed) > 0 {
				m.send(mode.Prompt{Text: "I have now allowed what was refused (" + strings.Join(allowed, "; ") + "). Try again if you still need it."}, true)
			}
		}
	})
}
