package batch_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"pier/agent"
	"pier/agent/batch"
	"pier/agent/budget"
)

func load(t *testing.T, text string) ([]batch.Task, error) {
	name := filepath.Join(t.TempDir(), "tasks.yaml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return batch.Load(name)
}

func TestLoad(t *testing.T) {
	const text = `# Nightly.
tasks:
  - name: 007
    prompt: |
      one
      two
    repository: git@example.com:a/b.git
    ref: 1.10
    model: sonnet:high
    until: "true"
    max_cost: 2.50
    max_tokens: 1000
    max_turns: 7
    max_time: 20m
---
`
	want := []batch.Task{{
		Name: "007", Prompt: "one\ntwo\n", Repository: "git@example.com:a/b.git", Ref: "1.10", Model: "sonnet:high", Until: "true",
		Limits: budget.Limits{Cost: 2.5, Tokens: 1000, Turns: 7, Time: 20 * time.Minute},
	}}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		if got, err := load(t, saved); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

// A program is likely to write its tasks as JSON, on one line.
func TestLoadTheMostTasks(t *testing.T) {
	var tasks []string
	for i := range 10_000 {
		tasks = append(tasks, fmt.Sprintf(`{"name":"task%d","prompt":"Mend it! %s"}`, i, strings.Repeat("Now. ", 40)))
	}
	if got, err := load(t, `{"tasks":[`+strings.Join(tasks, ",")+"]}"); err != nil || len(got) != len(tasks) {
		t.Errorf("got %d tasks, %v", len(got), err)
	}
}

func TestLoadNamesTheMistake(t *testing.T) {
	const task = "tasks:\n- name: a\n  prompt: p\n"
	for text, want := range map[string]string{
		"":                                              `it needs "tasks:"`,
		"- {name: a, prompt: p}":                        "tasks.yaml:1: expected keys",
		"task: []":                                      `unknown key "task"`,
		"tasks: [{name: a}]":                            "needs a name and a prompt",
		"tasks: [{name: ../a, prompt: p}]":              "cannot name a folder",
		task + "- {name: A, prompt: p}":                 "tasks.yaml:4: there is already a task",
		task + "  prompt: q":                            "already defined",
		task + "  max_turn: 3":                          `tasks.yaml:4: unknown key "max_turn"`,
		task + "  max_turns: 0":                         "must be above zero",
		task + "  max_cost: inf":                        "a budget must be a number",
		task + "  max_time: 20":                         "such as 90s",
		task + "  until:":                               "until needs a text",
		task + "  until: !grep TODO a":                  `starts with "!" in quotes`,
		task + "  until: ! grep TODO a":                 `starts with "!" in quotes`,
		"\ufefftasks:\r- name: \u00e9\r  until: ! a":    `starts with "!" in quotes`,
		"tasks: [{" + strings.Repeat("a,", 1001) + "}]": "more than 1000 keys",
		"tasks: [" + strings.Repeat("a,", 10_001) + "]": "more than 10000 tasks",
		task + "  ref: --upload-pack=x":                 "is not a branch",
		task + "  repository: nowhere":                  "is not a folder",
		task + "  repository: ftp://a/b":                "is not a repository's",
		task + "  repository: https://u:p@a/b":          "leave the login out",
		task + "---\n" + task:                           "a second document",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q gives %v, want %s", text, err, want)
		}
	}
}

func TestStoredResults(t *testing.T) {
	project := t.TempDir()
	config := batch.Config{
		Tasks: []batch.Task{{Name: "lint", Prompt: "Fix the warnings", Ref: "main"}}, Out: project + "/out", Parallel: 1,
		Session: agent.Config{Dir: project, Home: t.TempDir()},
	}
	total := budget.New(budget.Limits{})
	config.Session.Unattended.Budget = total
	if err := os.CopyFS(config.Out, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	if ended, err := batch.Run(t.Context(), config); err != nil || !ended[0].Earlier || ended[0].Turns != 4 {
		t.Errorf("got %+v, %v", ended, err)
	}
	if got := total.Spent(); got != (budget.Spent{Cost: 0.25, Tokens: 900, Turns: 5, Seconds: 60}) {
		t.Errorf("the total stands at %+v", got)
	}
	// A repository can bring links of its own, by which pier would write elsewhere.
	for link, out := range map[string]string{"out/lint/session.jsonl": "out", "linked": "linked/out", "other/lint": "other", "locked/.lock": "locked"} {
		link, target := filepath.Join(project, link), filepath.Join(t.TempDir(), "target")
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link)); err != nil {
			t.Fatal(err)
		}
		config.Out = filepath.Join(project, out)
		if _, err := batch.Run(t.Context(), config); !errors.Is(err, batch.ErrSetUp) {
			t.Errorf("with the link %s: %v", link, err)
		}
	}
}
