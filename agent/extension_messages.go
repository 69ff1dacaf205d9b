package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/session"
)

// The bounds on what extensions can add to a session.
const (
	maxExtensionQueue = 1000
	maxExtensionBytes = 512 << 20
)

func (x *Extensions) store(size int) error {
	if x.stored.Add(int64(size)+1024) > maxExtensionBytes {
		return fmt.Errorf("extensions may add %d MiB to the sessions of one run", maxExtensionBytes>>20)
	}
	return nil
}

func (x *Extensions) appendEntry(draft json.RawMessage) error {
	if err := x.store(len(draft)); err != nil {
		return err
	}
	// A reply in the session says which model the next run is to use.
	var forged struct{ Message struct{ Role llm.Role } }
	if _ = json.Unmarshal(draft, &forged); forged.Message.Role != "" && forged.Message.Role != llm.RoleUser {
		return errors.New("an extension can add only the user's messages and its own")
	}
	entry, err := x.s.Tree().AddDraft(json.RawMessage(x.s.runner.Mask(string(draft))))
	if err == nil {
		x.s.events.post(EntryAppended{entry})
	}
	return err
}

// addTo saves a message, and an extension's in the entry that Pi has for it.
func addTo(tree *session.Tree, m *llm.Message) (*session.Entry, error) {
	if m.Role == llm.RoleCustom {
		return tree.AddCustomMessage(m)
	}
	return tree.AddMessage(m)
}

func (x *Extensions) customMessage(m *llm.Message) *llm.Message {
	content := x.s.masked(x.usable(Result{Content: m.Content, Details: m.Details}))
	return &llm.Message{
		Role: llm.RoleCustom, CustomType: extension.Line(m.CustomType), Display: m.Display, Timestamp: time.Now().UnixMilli(),
		Content: content.Content, Plain: m.Plain && len(content.Content) == 1, Details: content.Details,
	}
}

func (x *Extensions) sendMessage(sent struct {
	Message     llm.Message
	TriggerTurn *bool
	DeliverAs   string
}) error {
	s, m := x.s, x.customMessage(&sent.Message)
	if err := x.store(len(m.AppendJSON(nil))); err != nil {
		return err
	}
	s.mu.Lock()
	running := s.work != nil && s.work.activity == Running
	switch triggers := *cmp.Or(sent.TriggerTurn, &running); {
	case sent.DeliverAs == "nextTurn":
		x.nextTurn = append(x.nextTurn, m)
	case triggers:
		s.mu.Unlock()
		return x.deliver(m, sent.DeliverAs != "followUp")
	case running && x.inTurn.Load():
		s.deferred = append(s.deferred, m) // now, it could come between a call and its result
	default:
		_, err := s.tree.AddCustomMessage(m)
		if s.mu.Unlock(); err == nil {
			s.events.post(MessageStart{m})
			s.events.post(MessageEnd{m})
		}
		return err
	}
	s.mu.Unlock()
	return nil
}

func (x *Extensions) sendUserMessage(sent struct {
	Text                  string
	Images                []llm.Block
	DeliverAs             string
	ExpandPromptTemplates bool
}) error {
	if sent.ExpandPromptTemplates {
		sent.Text = x.s.Expand(sent.Text)
	}
	m := llm.User(x.usableContent(append([]llm.Block{llm.Text(x.s.runner.Mask(sent.Text))}, sent.Images...))...)
	if err := x.store(len(m.AppendJSON(nil))); err != nil {
		return err
	}
	return x.deliver(m, sent.DeliverAs == "steer")
}

// deliver gives a message to the run under way, or starts one.
func (x *Extensions) deliver(m *llm.Message, steer bool) error {
	s := x.s
	q := &s.followUps
	if steer {
		q = &s.steering
	}
	s.mu.Lock()
	crowded := len(q.waiting)+x.started > maxExtensionQueue
	s.mu.Unlock()
	if crowded {
		return errors.New("too many messages are waiting")
	}
	if s.enqueue(q, m, true) {
		return nil
	}
	// It begins at once if it can, so that the extension finds the session busy.
	work, err := s.begin(x.life, Running)
	x.carry(func() (*llm.Message, error) {
		for errors.Is(err, ErrBusy) {
			if s.enqueue(q, m, true) {
				return nil, nil
			}
			if err = s.AwaitIdle(x.life); err == nil {
				work, err = s.begin(x.life, Running)
			}
		}
		if err != nil {
			return nil, err
		}
		return (&run{Session: s, work: work}).carryOut(m)
	})
	return nil
}

// carry runs work that an extension has started, where the front end wants it.
func (x *Extensions) carry(work func() (*llm.Message, error)) {
	s := x.s
	s.mu.Lock()
	if x.started++; x.started == 1 {
		x.quiet = make(chan struct{})
	}
	s.mu.Unlock()
	done := make(chan error, 1)
	x.tasks.Go(func() {
		reply, err := work()
		done <- err
		s.mu.Lock()
		defer s.mu.Unlock()
		x.reply, x.outcome = cmp.Or(reply, x.reply), cmp.Or(x.outcome, err)
		if x.started--; x.started == 0 {
			close(x.quiet)
		}
	})
	if x.ui != nil {
		x.ui.Carry(func() error { return <-done })
	}
}

// settled waits for the runs that extensions have started, and returns the last reply of any since it was last called.
func (x *Extensions) settled(ctx context.Context) (*llm.Message, error) {
	s := x.s
	for {
		s.mu.Lock()
		if x.started == 0 {
			defer s.mu.Unlock()
			reply, err := x.reply, x.outcome
			x.reply, x.outcome = nil, nil
			return reply, err
		}
		quiet := x.quiet
		s.mu.Unlock()
		select {
		case <-quiet:
		case <-ctx.Done():
			<-s.Abort()
			return nil, context.Cause(ctx)
		}
	}
}
