package config_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pier/agent/config"
	"pier/agent/llm"
	"pier/agent/resource"
	"pier/internal/home"
)

func homeWith(t *testing.T, name, text string) home.Dir {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return home.Dir(dir)
}

func load(t *testing.T, text string) *config.Loader {
	t.Helper()
	loader, err := config.Load(homeWith(t, "settings.json", text))
	if err != nil {
		t.Fatal(err)
	}
	return loader
}

const clean = `{
"defaultModel": "Big-1.5",
"modelThinkingLevels": {"Acme/Big-1.5": "high"},
"compaction": {"reserveTokens": 7, "modelOverrides": {"Acme/Big-1.5": {"keepRecentTokens": 9}}},
"retry": {"enabled": false}
}`

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	want := load(t, clean).Settings
	model := llm.Model{Provider: "Acme", ID: "Big-1.5"}
	got := fmt.Sprintln(want.DefaultModel, want.ThinkingFor(model), want.CompactionFor(model), want.Retry)
	if got != "Big-1.5 high {true 7 9} {false 3 2000 60000}\n" {
		t.Fatalf("the clean file gives %s", got)
	}
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":       "// mine\n" + strings.ReplaceAll(clean, ",\n", ", /* why */\n"),
		"trailing comma": strings.ReplaceAll(clean, "\n}", ",\n}"),
		"letter case":    strings.NewReplacer("defaultModel", "DefaultModel", "high", "High").Replace(clean),
		"null":           strings.Replace(clean, "{", `{"steeringMode": null,`, 1),
	} {
		if got := load(t, text).Settings; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"defaultModel\": \"a\"\n\"b\": 1}":    "settings.json:3:",
		"{\n\"retry\": {\"maxRetries\": \"x\"}}":   "settings.json:2: maxRetries must be a whole number",
		`{"defaultThinkingLevel": "hard"}`:         `defaultThinkingLevel: unknown thinking level "hard"`,
		`{"compaction": {"reserveTokens": -1}}`:    "compaction.reserveTokens must be from 0",
		`{"defaultProjectTrust": "sometimes"}`:     "defaultProjectTrust must be",
		`{"httpIdleTimeoutMs": "in five minutes"}`: "httpIdleTimeoutMs must be",
	} {
		if _, err := config.Load(homeWith(t, "settings.json", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// project is one whose every file has the same text.
type project string

func (p project) ReadProjectFile(string, int64) ([]byte, error) { return []byte(p), nil }
func (p project) ReadProjectDir(string) ([]fs.DirEntry, error)  { return nil, fs.ErrNotExist }

func TestProjectSettingsStayInTheProject(t *testing.T) {
	loader := load(t, `{"sessionDir": "/mine", "retry": {"maxRetries": 8}}`)
	var notices []string
	err := loader.AddProject(resource.Files{Root: "/project", Project: project(`{
		"defaultModel": "$HOME", "retry": {"baseDelayMs": 5}, "SessionDir": "/theirs", "httpProxy": "http://proxy.invalid",
		"defaultProjectTrust": "always", "skills": ["../tools", "../../up", "/etc", "~/notes"]}`)},
		"/project/.pi", func(text string) { notices = append(notices, text) })
	s := loader.Settings
	got := fmt.Sprintf("%v %s %v %s %q %v", err, s.DefaultModel, s.Retry, s.SessionDir, s.HTTPProxy+s.DefaultProjectTrust, s.Project.Skills)
	if want := `<nil> $HOME {true 8 5 60000} /mine "" [../tools]`; got != want || len(notices) != 6 {
		t.Errorf("got %s, want %s; notices %q", got, want, notices)
	}
}

func TestNearestTrustDecisionApplies(t *testing.T) {
	dir := homeWith(t, "trust.json", `{"/src": true, "/src/other": false, "/src/mine": null}`)
	for cwd, want := range map[string]config.Trust{"/src/mine/a": config.Trusted, "/src/other/a": config.Distrusted, "/srcs": config.Undecided} {
		if got, err := new(config.Settings).SavedTrust(dir, cwd); got != want || err != nil {
			t.Errorf("%s: got %v, %v", cwd, got, err)
		}
	}
}

func TestSelectTools(t *testing.T) {
	for list, want := range map[string]string{
		"":             "[] []",
		"grep,Read":    "[grep read] []",
		"+grep,-bash":  "[read grep] []",
		"-read,*e*":    "[grep] []",
		"read,wrte,x*": "[read] [wrte]",
	} {
		entries := append([]string{}, strings.FieldsFunc(list, func(r rune) bool { return r == ',' })...)
		if got := fmt.Sprint(config.SelectTools([]string{"read", "bash", "grep"}, []string{"read", "bash"}, entries)); got != want {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
}

// Were viper to get these, it would take minutes.
func TestSettingsThatPierDoesNotKnowCostLittle(t *testing.T) {
	var many strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&many, `"k%d":1,`, i)
	}
	deep := strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000)
	s := load(t, fmt.Sprintf(`{%s "deep":%s, "retry":{%[1]s "maxRetries":7}, "images.autoResize":false}`, &many, deep)).Settings
	if s.Retry.MaxRetries != 7 || !s.Retry.Enabled || s.Images.AutoResize {
		t.Errorf("got %+v", s.Shared)
	}
	_, err := config.Load(homeWith(t, "settings.json", `{"thinkingBudgets":{`+many.String()+`"low":1}}`))
	if err == nil || !strings.Contains(err.Error(), "thinkingBudgets has more than 100") {
		t.Errorf("got %v", err)
	}
}
