// Package prefs reads the terminal's settings from the user's settings.json.
// A project's settings have no say in them: one names a program for the host.
package prefs

import (
	"encoding/json"
	"errors"
	"io/fs"

	"pier/internal/jsonc"
)

// Prefs have the names and meanings of Pi's settings.
type Prefs struct {
	Theme          string          `json:"theme"`
	Themes         []string        `json:"themes"`
	QuietStartup   json.RawMessage `json:"quietStartup"` // true, false or "header"
	HideThinking   bool            `json:"hideThinkingBlock"`
	ExternalEditor string          `json:"externalEditor"`
	DoubleEscape   string          `json:"doubleEscapeAction"`
	TreeFilter     string          `json:"treeFilterMode"`
	MenuHeight     int             `json:"autocompleteMaxVisible"`
	SkillCommands  bool            `json:"enableSkillCommands"`
	CopyOnSelect   bool            `json:"fullscreenCopyOnSelect"`
	ExitOutput     string          `json:"fullscreenExitOutput"`
	BranchSummary  struct {
		SkipPrompt bool `json:"skipPrompt"`
	} `json:"branchSummary"`
	Terminal struct {
		ShowImages bool `json:"showImages"`
		ImageWidth int  `json:"imageWidthCells"`
	} `json:"terminal"`
}

// Load returns the settings at path. With an error, it returns the defaults.
func Load(path string) (Prefs, error) {
	defaults := Prefs{Theme: "system", DoubleEscape: "tree", TreeFilter: "default", MenuHeight: 8, SkillCommands: true, CopyOnSelect: true, ExitOutput: "transcript"}
	defaults.Terminal.ShowImages, defaults.Terminal.ImageWidth = true, 60
	p := defaults
	if err := jsonc.ReadFile(path, &p); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return defaults, err
	}
	p.MenuHeight = min(max(p.MenuHeight, 3), 20)
	return p, nil
}
