package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"pier/agent/export"
	"pier/agent/llm"
	"pier/agent/session"
	"pier/agent/tui/picker"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/internal/phrase"
)

// outlined is how many sessions /resume reads whole. Of older ones it reads only the start.
const outlined = 200

// switched shows the session as it is after an attempt to change it, which may have got part of the way.
func (m *model) switched(err error, news string) {
	if m.showSession(); !m.failed(err) {
		// Another session may have another model, and so another provider.
		m.flash(news + " · " + m.session.Model().String())
	}
	if m.runner.Status().Planning {
		m.planNews = planOn
	}
}

func (m *model) newSession(string) {
	m.switchBy(func() error { return m.session.Reset("") }, "New session")
}

func (m *model) switchBy(replace func() error, news string) {
	m.replacing(replace, func(err error) { m.switched(err, news) })
}

func (m *model) clone(string) {
	m.leaveAt(m.session.Tree().Leaf(), "This is now a copy of the session", func() (string, error) { return "", m.session.Clone() })
}

func (m *model) importSession(path string) {
	if path == "" {
		m.failed(errors.New("/import needs the path of a .jsonl session"))
		return
	}
	m.switchBy(func() error { return m.session.Import(pathArgument(path)) }, "Imported")
}

func pathArgument(text string) string {
	if words := shellWords(text); len(words) == 1 {
		return words[0]
	}
	return text
}

func (m *model) resume(string) {
	m.work("Reading sessions", func(ctx context.Context) (func(), error) {
		stored, err := m.session.Sessions()
		var items []picker.Item
		for i, info := range stored {
			if ctx.Err() == nil {
				items = append(items, sessionItem(info, info.Path == m.session.Tree().Path(), i < outlined))
			}
		}
		return func() {
			if len(items) == 0 {
				m.flash("This folder has no saved session")
				return
			}
			m.choose("Resume", items, func(path string) { m.switchBy(func() error { return m.session.Switch(path) }, "Resumed") })
		}, err
	})
}

func sessionItem(info session.Info, current, whole bool) picker.Item {
	item := picker.Item{Value: info.Path, Lead: tick(current), Label: "(unreadable)", Detail: age(info.Modified), Hidden: info.ID}
	outline, err := info.Outline(whole)
	if err != nil {
		return item
	}
	if item.Label = cmp.Or(rows.Flat(outline.Title()), "(empty)"); whole {
		item.Detail += " · " + phrase.Count(len(outline.Prompts), "prompt")
	}
	words := []string{info.ID}
	for _, prompt := range outline.Prompts {
		words = append(words, rows.Flat(prompt))
	}
	item.Hidden = strings.Join(words, " ")
	return item
}

func age(then time.Time) string {
	switch since := time.Since(then); {
	case since < time.Hour:
		return fmt.Sprintf("%d min ago", int(since.Minutes()))
	case since < 48*time.Hour:
		return phrase.Count(int(since.Hours()), "hour") + " ago"
	}
	return then.Format(time.DateOnly)
}

func (m *model) fork(string) {
	tree := m.session.Tree()
	var items []picker.Item
	for _, entry := range slices.Backward(tree.Branch(tree.Leaf())) {
		if entry.Message != nil && entry.Message.Role == llm.RoleUser {
			items = append(items, picker.Item{Value: entry.ID, Label: entry.Message.Text()})
		}
	}
	if len(items) == 0 {
		m.flash("There is no message to fork from")
		return
	}
	m.choose("Fork from before", items, func(id string) {
		m.leaveAt(id, "Forked into a new session", func() (string, error) { return m.session.Fork(id) })
	})
}

func (m *model) rename(name string) {
	set := func(name string) {
		if name != "" {
			m.failed(m.session.SetName(name))
		}
	}
	if set(name); name == "" {
		m.askText("Name of this session", m.name, set, nil)
	}
}

func (m *model) showStats(string) {
	m.recount()
	tree, s, u := m.session.Tree(), m.stats, m.stats.Usage
	m.report("Session", table(
		"Name", m.name, "ID", tree.Header().ID, "File", cmp.Or(shortPath(tree.Path()), "not saved"), "Model", m.session.Model().String(),
		"Messages", fmt.Sprintf("%d of yours, %d of the model's, %s", s.UserMessages, s.AssistantMessages, phrase.Count(s.ToolCalls, "tool call")),
		"Tokens", fmt.Sprintf("%d in, %d out, %d read from the cache, %d written to it", u.Input, u.Output, u.CacheRead, u.CacheWrite),
		"Context", fmt.Sprintf("%d tokens", m.contextTokens), "Cost", fmt.Sprintf("$%.4f", u.Cost.Total),
	), transcript.Verbatim)
}

func (m *model) compact(focus string) {
	m.work("Summarising", func(ctx context.Context) (func(), error) {
		_, err := m.session.Compact(ctx, focus)
		return nil, err
	})
}

func (m *model) export(path string) {
	write := m.session.Export
	if path = pathArgument(path); strings.EqualFold(filepath.Ext(path), ".jsonl") {
		write = m.session.ExportEntries
	}
	m.spawn(func(context.Context) func() {
		path, err := write(path)
		return func() {
			if !m.failed(err) {
				m.note(theme.Muted, "Saved the session as "+shortPath(path))
			}
		}
	})
}

func (m *model) share(string) {
	m.confirm(export.ShareQuestion, export.ShareWarning, func() {
		m.flash("Uploading…")
		m.spawn(func(ctx context.Context) func() {
			address, err := m.session.Share(ctx)
			return func() {
				if !m.failed(err) {
					m.note(theme.Success, "Shared at "+rows.Flat(address))
				}
			}
		})
	})
}
