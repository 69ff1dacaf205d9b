package theme

import (
	"encoding/json"
	"fmt"
	"image/color"
	"maps"
	"slices"
	"strings"

	"pier/internal/jsonc"
)

// MaxFile is the size of the largest theme file.
const MaxFile = 64 << 10

// A Set is the themes that were read from files, by name.
type Set map[string]Theme

// Add reads a theme file. A role that it leaves out gets the terminal's colour. Of two with one name, the first stays.
func (s Set) Add(path string, data []byte) error {
	var file struct {
		Name   string                     `json:"name"`
		Vars   map[string]json.RawMessage `json:"vars"`
		Colors map[Role]json.RawMessage   `json:"colors"`
	}
	if err := jsonc.Unmarshal(path, data, &file); err != nil {
		return err
	}
	if file.Name == "" || file.Name == "system" || strings.Contains(file.Name, "/") || len(file.Colors) == 0 {
		return fmt.Errorf(`%s: a theme needs "colors", and a "name" that is not system and has no slash`, path)
	}
	if _, taken := s[file.Name]; taken {
		return fmt.Errorf("%s: there is already a theme called %q", path, file.Name)
	}
	colors := map[Role]color.Color{}
	for _, role := range slices.Sorted(maps.Keys(file.Colors)) {
		c, err := resolve(file.Colors[role], file.Vars)
		if err != nil {
			return fmt.Errorf("%s: colors.%s: %w", path, role, err)
		}
		colors[role] = c
	}
	if _, given := colors[ThinkingLevel("max")]; !given {
		colors[ThinkingLevel("max")] = colors[ThinkingLevel("xhigh")]
	}
	s[file.Name] = newTheme(colors)
	return nil
}

func resolve(value json.RawMessage, vars map[string]json.RawMessage) (color.Color, error) {
	const longestChain = 32
	for range longestChain {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		next, isVar := vars[text]
		if !isVar {
			return parseColor(text)
		}
		value = next
	}
	return nil, fmt.Errorf("the variable %s leads back to itself", value)
}

// Names lists the built-in themes and then the set's.
func (s Set) Names() []string {
	names := []string{"system", "dark", "light"}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Choose returns the theme for a setting: a name, or "light/dark" for one of two. With an error, it returns the system's.
func (s Set) Choose(setting string, background color.Color) (Theme, error) {
	name, dark, paired := strings.Cut(setting, "/")
	if paired && !IsLight(background) {
		name = dark
	}
	name = strings.TrimSpace(name)
	if t, ok := s[name]; ok {
		return t, nil
	}
	if t, ok := builtIn(strings.ToLower(name), background); ok {
		return t, nil
	}
	return System(background), fmt.Errorf("there is no theme called %q (there are: %s)", name, strings.Join(s.Names(), ", "))
}
