package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"

	"pier/agent/compact"
	"pier/agent/config"
	"pier/agent/extension"
	"pier/agent/llm"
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
		"settings": getter(func() config.Shared {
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

func (x *Extensions) entriesSince(known uint) (event, error) {
	tree := x.s.Tree()
	leaf, entries, header := tree.Leaf(), tree.EntriesAfter(known), tree.Header()
	header.Cwd, header.Parent = x.s.runner.Dir(), ""
	return event{"header": header, "entries": entries, "leaf": leaf}, nil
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
