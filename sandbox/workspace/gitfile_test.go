package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"pier/sandbox/workspace/gitmeta"
)

func TestHooksAreHeldWhateverElseTheConfigHas(t *testing.T) {
	const hooks, justHooks, everything = "[core]hooksPath = tools\n", "tools/pre-commit", "notes tools/pre-commit"
	includes := "[include]\n"
	for i := range 70 {
		includes += fmt.Sprintf("path = part%d\n", i)
	}
	for name, c := range map[string]struct{ config, held string }{
		"a NUL":                   {"# \x00\n" + hooks, justHooks},
		"a key outside a section": {"stray = 1\n" + hooks, justHooks},
		"a typing mistake":        {"[user\n" + hooks, justHooks},
		"an include of itself":    {"[include]path = config\n" + hooks, justHooks},
		"too many bytes":          {strings.Repeat("\n", gitmeta.MaxConfig) + hooks, everything},
		"too many settings":       {"[a]" + strings.Repeat("b\n", 50_001) + hooks, everything},
		"too long a section":      {"[" + strings.Repeat("a", 5000) + "]\n" + hooks, everything},
		"too many includes":       {includes, everything},
	} {
		t.Run(name, func(t *testing.T) {
			view := writer(t, tree(t, map[string]string{".git/HEAD": "", ".git/config": c.config, ".git/part69": hooks, "tools/README": ""}), t.TempDir())
			view.Survey(".", nil)
			create(t, view, "notes", "tools/pre-commit")
			_, err := view.Settle()
			must(t, err)
			wantHeld(t, view, c.held)
		})
	}
}
