package gitmeta

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Merge carries the sandbox's harmless changes, from shownBefore to sandboxNow, over to the host's config as it is now.
// It keeps the host's secrets, comments and other keys, and lists the changed keys that are not harmless.
// A host that has no such file yet is given as nil. To merge the same change twice changes nothing more.
func (v View) Merge(host, shownBefore, sandboxNow []byte) (newHost []byte, heldKeys []string, err error) {
	return v.merge(host, shownBefore, sandboxNow, false)
}

// MergeAll is like [View.Merge], but carries over every change. It is for changes that the user has approved.
func (v View) MergeAll(host, shownBefore, sandboxNow []byte) ([]byte, error) {
	merged, _, err := v.merge(host, shownBefore, sandboxNow, true)
	return merged, err
}

// A key names a config entry without copying its section's name.
type key struct{ section, name string }

func byKey(entries []ConfigEntry) map[key][]ConfigEntry {
	keyed := map[key][]ConfigEntry{}
	for _, e := range entries {
		keyed[key{e.Section, e.Name}] = append(keyed[key{e.Section, e.Name}], e)
	}
	return keyed
}

func (v View) merge(host, shownBefore, sandboxNow []byte, approved bool) (merged []byte, held []string, err error) {
	c, hostErr := parseConfig(host)
	if hostErr != nil {
		return nil, nil, fmt.Errorf("on the host, %w", hostErr)
	}
	oldEntries, oldErr := ParseConfig(shownBefore)
	newEntries, newErr := ParseConfig(sandboxNow)
	if err := cmp.Or(newErr, oldErr); err != nil {
		return nil, nil, err
	}
	before, now := byKey(oldEntries), byKey(newEntries)
	m, j := v.newMerger(c), v.newJudge(c)
	done := map[key]bool{}
	// Remotes come first, as the verdict on a branch depends on them.
	isURL := func(e ConfigEntry) bool { form, _ := e.form(); return form == "remote.*.url" }
	all := slices.Concat(newEntries, oldEntries)
	urls := slices.DeleteFunc(slices.Clone(all), func(e ConfigEntry) bool { return !isURL(e) })
	for _, e := range append(urls, all...) {
		k := key{e.Section, e.Name}
		if done[k] {
			continue
		}
		if done[k] = true; slices.Equal(before[k], now[k]) {
			continue
		}
		values := m.target(k, before[k], now[k])
		switch {
		case slices.EqualFunc(m.slots[k], values, slot.holds):
		case !approved && !j.harmless(e, now[k]):
			held = append(held, stripURLs(e.Section)+"."+e.Name)
		case !approved && isURL(e):
			_, remote := e.form()
			m.set(k, values, j.addRemote(remote))
		default:
			m.set(k, values, "")
		}
	}
	merged = m.finish(newEntries)
	if _, err := parseConfig(merged); err != nil {
		return nil, nil, errors.Join(errors.New("the merged git config could not be read back"), err)
	}
	slices.Sort(held)
	return merged, held, nil
}

// A slot is one of the host's settings, and how the sandbox knows it.
type slot struct {
	setting
	shown ConfigEntry
	// written is the entry with its secrets, as the sandbox would have written it.
	written ConfigEntry
}

func (s slot) holds(e ConfigEntry) bool { return e == s.shown || e == s.written }

// A merger gathers the edits to the host's config.
type merger struct {
	View
	host  *config
	slots map[key][]slot
	// unseen holds the host's entries that no slot has under their own key.
	unseen map[ConfigEntry]bool
	// secretValues leads from a name and a redacted value back to the host's value, so that a renamed remote keeps its token.
	secretValues map[[2]string]string
	edits        []edit
	removed      map[int]int // by header
	added        map[key][]string
}

func (v View) newMerger(host *config) *merger {
	m := &merger{View: v, host: host, slots: map[key][]slot{}, unseen: map[ConfigEntry]bool{},
		secretValues: map[[2]string]string{}, removed: map[int]int{}, added: map[key][]string{}}
	for _, s := range host.settings {
		written := s.ConfigEntry
		written.Value = v.ToSandbox(s.Value)
		shown, visible := v.shown(s.ConfigEntry)
		if !visible || shown.Section != s.Section {
			m.unseen[written] = true
		}
		if visible {
			k := key{shown.Section, s.Name}
			m.slots[k] = append(m.slots[k], slot{s, shown, written})
			if shown.Value != written.Value {
				m.secretValues[[2]string{s.Name, shown.Value}] = s.Value
			}
		}
	}
	return m
}

// target returns the values that a key should have: the sandbox's, after those that the host has added to a list meanwhile.
func (m *merger) target(k key, before, now []ConfigEntry) (values []ConfigEntry) {
	isList := slices.Contains([]string{"fetch", "push", "path", "insteadof", "pushinsteadof", "helper"}, k.name)
	if isList || len(now) != 1 || len(m.slots[k]) > 1 {
		known := map[ConfigEntry]bool{}
		for _, e := range slices.Concat(before, now) {
			known[e] = true
		}
		for _, s := range m.slots[k] {
			if !known[s.shown] && !known[s.written] {
				values = append(values, s.shown)
			}
		}
	}
	return slices.DeleteFunc(append(values, now...), func(e ConfigEntry) bool { return m.unseen[e] })
}

func (m *merger) set(k key, values []ConfigEntry, comment string) {
	slots := m.slots[k]
	for i, e := range values {
		if i < len(slots) && slots[i].holds(e) {
			continue
		}
		e.Value = cmp.Or(m.secretValues[[2]string{e.Name, e.Value}], m.ToHost(e.Value))
		if i < len(slots) {
			m.edits = append(m.edits, m.host.rewrite(slots[i].setting, e))
		} else {
			m.added[k] = append(m.added[k], strings.TrimSuffix("\t"+formatEntry(e)+" "+comment, " ")+"\n")
		}
	}
	for _, s := range slots[min(len(slots), len(values)):] {
		m.edits = append(m.edits, m.host.remove(s.span))
		m.removed[s.header]++
	}
}

// finish puts new entries at the end of their sections, in the sandbox's order, and drops the sections that were emptied.
func (m *merger) finish(order []ConfigEntry) []byte {
	c := m.host
	lines := map[string][]string{}
	var sections []string
	for _, e := range order {
		if k := (key{e.Section, e.Name}); m.added[k] != nil {
			if lines[e.Section] == nil {
				sections = append(sections, e.Section)
			}
			lines[e.Section] = append(lines[e.Section], m.added[k]...)
			delete(m.added, k)
		}
	}
	// What is left are the host's own values, moved along by the sandbox's.
	for _, k := range slices.SortedFunc(maps.Keys(m.added), func(a, b key) int { return cmp.Compare(a.section+a.name, b.section+b.name) }) {
		sections, lines[k.section] = append(sections, k.section), append(lines[k.section], m.added[k]...)
	}
	lastOf, count := map[string]setting{}, map[int]int{}
	for _, s := range c.settings {
		lastOf[s.Section] = s
		count[s.header]++
	}
	var tail strings.Builder
	for _, section := range sections {
		text := strings.Join(lines[section], "")
		last, exists := lastOf[section]
		if newline := bytes.IndexByte(c.data[last.end:], '\n'); exists && newline >= 0 {
			at := last.end + newline + 1
			m.edits = append(m.edits, edit{span{at, at}, text})
			delete(m.removed, last.header)
		} else if text != "" {
			tail.WriteString(formatHeader(section) + "\n" + text)
		}
		delete(lines, section)
	}
	for h, removed := range m.removed {
		if removed == count[h] {
			m.edits = append(m.edits, c.remove(c.headers[h].span))
		}
	}
	merged := slices.Clip(c.apply(m.edits))
	if tail.Len() == 0 {
		return merged
	}
	if len(merged) > 0 && !bytes.HasSuffix(merged, []byte("\n")) {
		merged = append(merged, '\n')
	}
	// A last value that ends in a backslash would swallow the next line.
	if bytes.HasSuffix(bytes.TrimRight(merged, "\r\n"), []byte(`\`)) {
		merged = append(merged, '\n')
	}
	return append(merged, tail.String()...)
}
