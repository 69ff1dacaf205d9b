// Package keys maps keys to actions, with the names, defaults and keybindings.json of Pi.
package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"pier/internal/jsonc"
)

const faultsNamed = 100

// A Map holds each action's keys.
type Map struct{ bound map[Action][]string }

// Default returns the keys that hold with no file.
func Default() *Map {
	m := &Map{map[Action][]string{}}
	for _, b := range Bindings() {
		m.bound[b.Action] = nil
		for key := range strings.FieldsSeq(b.keys) {
			stroke, _ := parse(key) // a test holds that they all parse
			m.bound[b.Action] = append(m.bound[b.Action], stroke)
		}
	}
	return m
}

// Load lays a keybindings.json over the defaults. An entry with a fault keeps its default, and is named in the error.
func Load(path string) (*Map, error) {
	m := Default()
	var file map[Action]json.RawMessage
	if err := jsonc.ReadFile(path, &file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	delete(file, "$schema")
	var faults []error
	for _, action := range slices.Sorted(maps.Keys(file)) {
		if err := m.bind(action, file[action]); err != nil && len(faults) < faultsNamed {
			faults = append(faults, fmt.Errorf("%s: %s: %w", path, action, err))
		}
	}
	return m, errors.Join(faults...)
}

func (m *Map) bind(action Action, value json.RawMessage) error {
	if _, known := m.bound[action]; !known {
		return errors.New("pier has no such action")
	}
	list := []string{""}
	if json.Unmarshal(value, &list[0]) != nil && json.Unmarshal(value, &list) != nil {
		return errors.New("give a key, or a list of keys")
	}
	for i, key := range list {
		var err error
		if list[i], err = parse(key); err != nil {
			return err
		}
	}
	m.bound[action] = list
	return nil
}

// parse spells a key as Bubble Tea does.
func parse(key string) (string, error) {
	spelt := strings.ToLower(strings.ReplaceAll(key, " ", ""))
	split := strings.LastIndex(strings.TrimSuffix(spelt, "+"), "+") + 1
	modifiers, name := strings.FieldsFunc(spelt[:split], func(r rune) bool { return r == '+' }), spelt[split:]
	if other, ok := map[string]string{"escape": "esc", "return": "enter", "pageup": "pgup", "pagedown": "pgdown", "clear": "begin"}[name]; ok {
		name = other
	}
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "f"))
	named := strings.Fields("esc enter tab space backspace delete insert begin home end pgup pgdown up down left right")
	stroke, used := "", 0
	for _, modifier := range []string{"ctrl", "alt", "shift", "super"} {
		if slices.Contains(modifiers, modifier) {
			stroke, used = stroke+modifier+"+", used+1
		}
	}
	if used != len(modifiers) || utf8.RuneCountInString(name) != 1 && !slices.Contains(named, name) && (number < 1 || number > 12 || name[0] != 'f') {
		return "", fmt.Errorf("%q is not a key (write one like ctrl+shift+x, alt+enter or f5)", key)
	}
	return stroke + name, nil
}

// Is reports whether a key is bound to an action.
func (m *Map) Is(key tea.KeyPressMsg, action Action) bool {
	return holds(m.bound[action], key.Keystroke(), key.Text)
}

// Binds reports whether a key has any action. Most that are typed have none, and need no further look.
func (m *Map) Binds(key tea.KeyPressMsg) bool {
	stroke := key.Keystroke()
	for _, bound := range m.bound {
		if holds(bound, stroke, key.Text) {
			return true
		}
	}
	return false
}

func holds(bound []string, stroke, text string) bool {
	if stroke == "ctrl+_" { // an older terminal sends one byte for both
		return slices.Contains(bound, "ctrl+-") || slices.Contains(bound, stroke)
	}
	return slices.Contains(bound, stroke) || text != "" && slices.Contains(bound, text)
}

// Keys returns an action's keys.
func (m *Map) Keys(action Action) []string { return m.bound[action] }

// Name returns an action's first key, for a hint.
func (m *Map) Name(action Action) string {
	if bound := m.bound[action]; len(bound) > 0 {
		return bound[0]
	}
	return "(no key)"
}

// Handlers pairs actions with what they do.
type Handlers map[Action]func()

// Dispatch calls the handler of the key's action, and reports whether there was one.
// Of two actions on one key, the one that the user moved there wins, and otherwise the earlier in [Bindings].
func (m *Map) Dispatch(key tea.KeyPressMsg, handlers Handlers) bool {
	if !m.Binds(key) {
		return false
	}
	var chosen func()
	for _, b := range Bindings() {
		if handle := handlers[b.Action]; handle != nil && m.Is(key, b.Action) {
			if chosen == nil || !slices.Contains(strings.Fields(b.keys), key.Keystroke()) {
				chosen = handle
			}
		}
	}
	if chosen != nil {
		chosen()
	}
	return chosen != nil
}
