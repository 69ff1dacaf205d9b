package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"pier/agent/tui/picker"
	"pier/agent/tui/rows"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/runner"
	"pier/runner/approve"
	"pier/runner/audit"
	"pier/sandbox"
	"pier/sandbox/workspace"
)

const (
	auditShown = 50
	planPath   = sandbox.Workspace + "/" + runner.PlanFile
	planOn     = "(Plan mode: the project is read-only except for " + planPath + ". Investigate, then write your plan there.)"
	planOff    = "(Plan mode has ended: the project can be changed again.)"
)

func (m *model) togglePlan(task string) {
	on := task != "" || !m.runner.Status().Planning
	m.awaited++
	m.spawn(func(ctx context.Context) func() {
		err := m.runner.SetPlanning(ctx, on)
		return func() {
			switch m.awaited--; {
			case m.failed(err):
				m.takeBack()
			case on:
				m.note(theme.Accent, "Plan mode: the sandbox can change only "+runner.PlanFile+". /plan again ends it.")
			default:
				m.note(theme.Accent, "Plan mode has ended.")
			}
			m.flush()
		}
	})
	if m.planNews = planOff; on {
		m.planNews = planOn
	}
	if task != "" {
		m.send(m.compose(task), true)
	}
}

func (m *model) showPolicy(string) {
	p := m.runner.Policy()
	m.report("Policy", m.config.ListRules(p)+strings.Join(p.Notices, "\n"), transcript.Verbatim)
}

func (m *model) showSandbox(string) {
	status, p := m.runner.Status(), m.runner.Policy()
	state := "running"
	if m.startErr != nil {
		state = m.startErr.Error()
	} else if !m.started {
		state = "starting"
	}
	var limits, mounts []string
	for _, rule := range p.Rules() {
		if name, isLimit := strings.CutPrefix(rule.Section, "limits."); isLimit {
			limits = append(limits, name+" "+rule.Pattern)
		}
	}
	for _, mount := range p.Mounts {
		mounts = append(mounts, shortPath(mount.Host)+" at "+mount.At)
	}
	m.report("Sandbox", table(
		"State", state, "Engine", status.Engine, "Image", status.Image, "Runtime", p.Sandbox.Runtime,
		"Project", shortPath(m.runner.Project().Root)+" at "+sandbox.Workspace, "Mounts", strings.Join(mounts, ", "),
		"Network", strings.TrimPrefix(m.network(), "net ")+" (/policy, /allow, /ports)", "Held", fmt.Sprint(len(m.held), " (/diff, /apply)"),
		"Limits", cmp.Or(strings.Join(limits, ", "), "the defaults"), "Shell", "`pier sandbox shell`, in another terminal",
	), transcript.Verbatim)
}

func (m *model) showAudit(string) {
	log, id := audit.For(m.home, m.runner.Project().Root), m.session.Tree().Header().ID
	m.spawn(func(context.Context) func() {
		var calls []string
		_, err := log.Calls(func(record audit.Record, _ []byte) error {
			if record.Session == id {
				calls = append(calls[max(0, len(calls)-auditShown+1):], record.String())
			}
			return nil
		})
		return func() {
			if errors.Is(err, fs.ErrNotExist) || !m.failed(err) {
				m.report("This session's latest calls (`pier audit` has all)", cmp.Or(strings.Join(calls, ""), "None yet."), transcript.Verbatim)
			}
		}
	})
}

func (m *model) allowEntry(entry string) {
	if entry == "" {
		m.askText("Allow which host, host:port or @preset?", "", func(entry string) {
			if entry != "" {
				m.allowEntry(entry)
			}
		}, nil)
		return
	}
	m.choose("Allow "+entry, grantScopes(), func(scope string) { m.grant(m.runner.Allow, "Allowed", entry, approve.Scope(scope)) })
}

func (m *model) choosePort(number string) {
	toggle := func(number string) {
		port, err := strconv.ParseUint(number, 10, 16)
		if err != nil || port == 0 {
			m.failed(fmt.Errorf("%q is not a port", number))
			return
		}
		m.publish(int(port), !slices.Contains(m.runner.Policy().Network.Publish, int(port)))
	}
	if number != "" {
		toggle(number)
		return
	}
	m.spawn(func(ctx context.Context) func() {
		listening, published := m.runner.Listening(ctx), m.runner.Policy().Network.Publish
		var items []picker.Item
		for _, port := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(listening, published)))) {
			item := picker.Item{Value: strconv.Itoa(port), Lead: tick(slices.Contains(published, port)), Label: strconv.Itoa(port), Detail: "listening in the sandbox only"}
			if slices.Contains(published, port) {
				item.Detail = "http://localhost:" + item.Value
			}
			items = append(items, item)
		}
		return func() {
			if m.listening = listening; len(items) == 0 {
				m.note(theme.Muted, "Nothing is listening in the sandbox. /ports 3000 publishes that port ahead of time.")
			} else {
				m.choose("Publish, or stop", items, toggle)
			}
		}
	})
}

// withHeld calls use with the held changes at or below some paths, if there are any. Its view lasts until use calls done.
func (m *model) withHeld(paths []string, use func(changes []workspace.Change, diff string, done func())) {
	changes, view, err := m.runner.Held(paths...)
	if m.failed(err) {
		return
	}
	done := func() {
		view.Close()
		m.lookAtProject()
	}
	if len(changes) == 0 {
		done()
		m.note(theme.Muted, strings.TrimSuffix("No changes are held at "+strings.Join(paths, ", "), " at ")+".")
		return
	}
	var diffs []string
	for _, change := range changes {
		diffs = append(diffs, change.Diff())
	}
	use(changes, m.runner.Mask(strings.Join(diffs, "\n")), done)
}

func (m *model) showHeld(paths string) {
	if m.runner.Review() != nil {
		m.showReview(pathWords(paths))
		return
	}
	m.withHeld(pathWords(paths), func(_ []workspace.Change, diff string, done func()) {
		defer done()
		m.report("Held changes, which the host does not have (/apply, /discard)", diff, transcript.Diff)
	})
}

// pathWords never makes nothing of a path with a stray quote, since no paths means all.
func pathWords(text string) []string {
	if words := shellWords(text); len(words) > 0 || text == "" {
		return words
	}
	return []string{text}
}

func (m *model) applyHeld(paths string) { m.applyPaths(pathWords(paths)) }

func (m *model) applyPaths(paths []string) {
	if m.runner.Review() != nil {
		m.applyReview(paths)
		return
	}
	m.settleHeld(paths, "Apply these changes on the host?", "Applied ", workspace.Change.Apply)
}

func (m *model) discardHeld(paths string) {
	if m.runner.Review() != nil {
		m.discardReview(pathWords(paths))
		return
	}
	m.settleHeld(pathWords(paths), "Drop these held changes?", "Dropped the change to ", workspace.Change.Discard)
}

func (m *model) settleHeld(paths []string, subject, outcome string, act func(workspace.Change) error) {
	m.withHeld(paths, func(changes []workspace.Change, diff string, done func()) {
		m.confirmThen(subject, diff, func() {
			for _, change := range changes {
				if !m.failed(act(change)) {
					m.note(theme.Success, outcome+rows.Flat(change.Path))
				}
			}
		}, done)
	})
}
