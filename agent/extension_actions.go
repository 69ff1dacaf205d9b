package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"pier/agent/compact"
	"pier/agent/extension"
	"pier/agent/llm"
	"pier/agent/session"
)

// The bounds on what extensions can add to a session.
const (
	maxExtensionQueue = 1000
	maxExtensionBytes = 512 << 20
)

// extensionWork is what extensions have asked of the session. The session's mu guards it.
type extensionWork struct {
	nextTurn []*llm.Message
	system   string // of the latest run
	started  int    // runs and compactions that have not ended
	quiet    chan struct{}
	reply    *llm.Message // of the latest of those runs
	outcome  error

	compactions    chan func(*run) // which a run takes between its turns
	stored         atomic.Int64
	inTurn         atomic.Bool
	payloadRefused atomic.Bool
}

type nothing struct{}

// methods is all that the bridge can ask. None of them reaches an approval, the policy, a credential or a file of the host's.
func (x *Extensions) methods() map[string]extension.Method {
	s := x.s
	return map[string]extension.Method{
		"manifest":   extension.Action(x.adoptKeepingChecks),
		"toolUpdate": extension.Action(x.progress),
		"show":       extension.Action(x.showUpdate),
		"failure": extension.Action(func(f struct{ ExtensionPath, Event, Error string }) error {
			x.failed(f.ExtensionPath, f.Event, f.Error)
			return nil
		}),

		"state":         getter(x.state),
		"screen":        getter(x.screen),
		"name":          getter(func() string { return s.Tree().Name() }),
		"tools":         getter(x.toolInfos),
		"commands":      getter(x.commandInfos),
		"contextUsage":  getter(x.contextUsage),
		"promptOptions": getter(x.promptOptions),
		"scope":         getter(x.scopedModels),
		"settings": getter(func() any {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.settings.Shared
		}),
		"deciders": extension.Quick(x.deciders),
		"prompt":   extension.Quick(x.systemPrompt),
		"entries":  extension.Quick(x.entriesSince),

		"append":          extension.Action(x.appendEntry),
		"sendMessage":     extension.Action(x.sendMessage),
		"sendUserMessage": extension.Action(x.sendUserMessage),
		"setName":         extension.Action(func(name string) error { return s.SetName(extension.Line(name)) }),
		"setLabel":        extension.Action(func(l struct{ ID, Label string }) error { return s.Tree().SetLabel(l.ID, extension.Line(l.Label)) }),
		"setThinking":     extension.Action(s.SetThinking),
		"setActiveTools":  extension.Action(func(names []string) error { s.SetActiveTools(names); return nil }),
		"abort":           extension.Action(func(nothing) error { s.Abort(); return nil }),

		"dialog":      extension.Slow(x.dialog),
		"exec":        extension.Slow(x.exec),
		"callTool":    extension.Slow(x.callTool),
		"decide":      extension.Slow(x.decide),
		"setModel":    extension.Slow(x.setModel),
		"compact":     extension.Slow(x.compact),
		"replace":     extension.Slow(x.replace),
		"reload":      extension.Slow(x.reloadAll),
		"waitForIdle": extension.Slow(func(ctx context.Context, _ nothing) (nothing, error) { return nothing{}, s.AwaitIdle(ctx) }),
	}
}

func getter[T any](get func() T) extension.Method {
	return extension.Quick(func(nothing) (T, error) { return get(), nil })
}

func (x *Extensions) state() event {
	s := x.s
	active := s.ActiveTools()
	s.mu.Lock()
	defer s.mu.Unlock()
	return event{
		"model": extension.Offered(s.model), "thinking": s.thinking, "idle": s.work == nil || s.work.activity == Switching, "trusted": s.trusted,
		"pending": len(s.steering.waiting)+len(s.followUps.waiting) > 0, "active": append([]string{}, active...),
	}
}

func (x *Extensions) toolInfos() []event {
	infos := []event{}
	for _, t := range x.s.Tools() {
		info := event{"name": t.Name, "description": t.Description, "parameters": t.Parameters, "exposure": cmp.Or(t.Exposure, "direct"), "source": t.Source}
		for name, data := range map[string]json.RawMessage{"outputSchema": t.OutputSchema, "namespace": t.Namespace, "annotations": t.Annotations} {
			if data != nil {
				info[name] = data
			}
		}
		infos = append(infos, info)
	}
	return infos
}

func (x *Extensions) commandInfos() []event {
	infos := []event{}
	add := func(name, description, source, path string) {
		infos = append(infos, event{"name": name, "description": description, "source": source, "sourceInfo": event{"path": path, "source": "local"}})
	}
	for _, c := range x.Registered().Commands {
		add(c.Name, c.Description, "extension", c.Path)
	}
	for _, t := range x.s.Templates() {
		add(t.Name, t.Description, "prompt", filepath.Base(t.Path))
	}
	for _, found := range x.s.Skills() {
		add("skill:"+found.Name, found.Description, "skill", found.Location)
	}
	return infos
}

func (x *Extensions) contextUsage() event {
	tokens, _ := compact.Tokens(x.s.Tree().Context())
	window := x.s.Model().ContextWindow
	return event{"tokens": tokens, "contextWindow": window, "percent": 100 * float64(tokens) / float64(max(window, 1))}
}

func (x *Extensions) scopedModels() (scoped []event) {
	x.s.mu.Lock()
	defer x.s.mu.Unlock()
	for _, choice := range x.s.scope {
		scoped = append(scoped, event{"model": extension.Offered(choice.Model)})
	}
	return scoped
}

func (x *Extensions) systemPrompt(options *promptOptions) (string, error) {
	x.s.mu.Lock()
	running, system := x.s.work != nil, x.system
	x.s.mu.Unlock()
	switch {
	case options != nil:
		return x.compose(*options).Text(), nil
	case running && system != "":
		return system, nil
	}
	return x.compose(x.promptOptions()).Text(), nil
}

func (x *Extensions) entriesSince(known uint) (event, error) {
	tree := x.s.Tree()
	leaf, entries, header := tree.Leaf(), tree.EntriesAfter(known), tree.Header()
	header.Cwd, header.Parent = x.s.runner.Dir(), ""
	return event{"header": header, "entries": entries, "leaf": leaf}, nil
}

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

// AwaitIdle returns once the session has no work.
func (s *Session) AwaitIdle(ctx context.Context) error {
	for {
		s.mu.Lock()
		work := s.work
		s.mu.Unlock()
		if work == nil {
			return nil
		}
		select {
		case <-work.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (x *Extensions) setModel(_ context.Context, wanted struct{ Provider, ID string }) (bool, error) {
	if !slices.ContainsFunc(append(x.hostModels(), x.ownModels()...), func(m llm.Model) bool { return m.Provider == wanted.Provider && m.ID == wanted.ID }) {
		return false, nil
	}
	err := x.s.SetModel(wanted.Provider + "/" + wanted.ID)
	return err == nil, err
}

// compact waits for a run under way to reach the end of a turn.
func (x *Extensions) compact(ctx context.Context, focus string) (result *Compaction, err error) {
	s, done := x.s, make(chan struct{})
	for {
		s.mu.Lock()
		work := s.work
		s.mu.Unlock()
		if work == nil {
			x.carry(func() (*llm.Message, error) {
				defer close(done)
				result, err = s.Compact(ctx, focus)
				return nil, nil // the extension hears of a failure
			})
			break
		}
		select {
		case x.compactions <- func(r *run) { result, err = r.compact(r.work.ctx, Manual, focus); close(done) }:
		case <-work.done:
			continue
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		break
	}
	<-done
	return result, err
}

func (x *Extensions) replace(ctx context.Context, wanted struct {
	How, Target, CustomInstructions string
	Summarize                       bool
	Entries                         []json.RawMessage
}) (_ event, err error) {
	s := x.s
	<-s.Abort()
	var draft string
	switch wanted.How {
	case "new":
		err = s.reset(s.Tree().Path(), func() (err error) {
			for _, entry := range wanted.Entries {
				err = cmp.Or(err, x.appendEntry(entry))
			}
			return err
		})
	case "fork":
		draft, err = s.Fork(wanted.Target)
	case "clone":
		err = s.cloneAt(wanted.Target)
	case "navigate":
		draft, err = s.Navigate(ctx, wanted.Target, Navigation{Summarise: wanted.Summarize, Focus: wanted.CustomInstructions})
	default:
		err = errors.New("an extension cannot name a session's file: those are on the host")
	}
	if errors.Is(err, ErrCancelled) {
		return event{"cancelled": true}, nil
	}
	if err == nil {
		x.show(extension.Update{Kind: extension.Switched, Text: extension.Text(draft)})
	}
	return event{"cancelled": false}, err
}

// reloadAll ends the very host that asks, so the work must not depend on the request.
func (x *Extensions) reloadAll(context.Context, nothing) (nothing, error) {
	if x.screen().Mode == "tui" {
		x.show(extension.Update{Kind: extension.Reload})
		return nothing{}, nil
	}
	x.carry(func() (*llm.Message, error) {
		if err := cmp.Or(x.s.AwaitIdle(x.life), x.s.Reload()); err != nil {
			return nil, err
		}
		start, err := x.Reload()
		if start != nil {
			err = start(x.life)
		}
		return nil, err
	})
	return nothing{}, nil
}
