package tui

import (
	"context"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"pier/agent/tui/form"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/runner/approve"
)

// approvals is the questions that wait. The first is on screen.
type approvals struct {
	questions []*question
	asking    *form.Approval
	arming    bool
}

type question struct {
	approve.Question
	answer func(approve.Answer)
}

// asker puts the runner's questions in the interface.
type asker struct{ m *model }

// Ask implements [approve.Asker].
func (a asker) Ask(ctx context.Context, q approve.Question) (approve.Answer, error) {
	answered := make(chan approve.Answer, 1)
	asked := &question{q, func(answer approve.Answer) { answered <- answer }}
	a.m.mail.post(func() { a.m.enqueue(asked) })
	select {
	case answer := <-answered:
		return answer, nil
	case <-ctx.Done():
		a.m.mail.post(func() {
			if a.m.dismiss(asked) {
				a.m.note(theme.Muted, rows.Flat(q.Title())+" Withdrawn: its command has ended.")
			}
		})
		return approve.Answer{}, ctx.Err()
	case <-a.m.ctx.Done():
		return approve.Answer{}, approve.ErrNobody
	}
}

// confirm asks a question of the interface's own.
func (m *model) confirm(subject, detail string, yes func()) {
	m.confirmThen(subject, detail, yes, func() {})
}

// confirmThen calls next when the question has been answered, after yes if the answer was that.
func (m *model) confirmThen(subject, detail string, yes, next func()) {
	m.enqueue(&question{approve.Question{Kind: approve.Confirm, Subject: subject, Detail: detail}, func(answer approve.Answer) {
		if answer.Yes() {
			yes()
		}
		next()
	}})
}

func (m *model) enqueue(q *question) {
	if m.questions = append(m.questions, q); len(m.questions) == 1 {
		m.askNext()
	}
}

// dismiss removes a question, and reports whether it was still waiting.
func (m *model) dismiss(q *question) bool {
	i := slices.Index(m.questions, q)
	if i < 0 {
		return false
	}
	if m.questions = slices.Delete(m.questions, i, i+1); i == 0 {
		m.askNext()
	}
	return true
}

func (m *model) askNext() {
	if m.asking = nil; len(m.questions) == 0 {
		return
	}
	q := m.questions[0]
	q.Stores = strings.ReplaceAll(q.Stores, m.home.Path(), shortPath(m.home.Path()))
	m.asking = form.NewApproval(m.keys, q.Question, time.Now(), func(answer approve.Answer) {
		m.dismiss(q)
		for _, choice := range q.Choices() {
			if choice.Scope == answer.Scope && q.Kind != approve.Confirm {
				m.note(theme.Muted, rows.Flat(q.Title())+" "+choice.Label+".")
			}
		}
		q.answer(answer)
	})
	m.notify("pier needs an answer")
	m.arm()
}

// arm lets the form on screen take answers as soon as the keyboard has rested.
func (m *model) arm() {
	if m.asking == nil || m.arming {
		return
	}
	if wait := m.asking.Arm(time.Now()); wait > 0 {
		m.arming = true
		m.after(wait, func() { m.arming = false; m.arm() })
	}
}

// offerToApproval reports whether there is a form on screen. Text that is typed meanwhile still goes to the draft.
func (m *model) offerToApproval(msg tea.Msg) bool {
	if m.asking == nil {
		return false
	}
	field, inField := m.dialog.(*form.Input)
	switch key, isKey := msg.(tea.KeyPressMsg); {
	case m.asking.Update(msg, time.Now()):
	case inField:
		field.Update(msg)
	case m.dialog != nil: // in a list, a letter may act
	case isKey:
		m.editor.Key(key)
		m.menu = nil
	default:
		m.paste(msg.(tea.PasteMsg).Content)
	}
	m.arm()
	return true
}
