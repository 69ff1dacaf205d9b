package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/internal/scripted"
	"pier/sandbox/sandboxtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each workload fails by itself if its work was not done. This runs them on tiny inputs, and looks at no time.
func TestEveryWorkloadIsDone(t *testing.T) {
	sandboxtest.Image(t)
	bin := t.TempDir()
	must(t, sandboxtest.WriteGuest(bin+"/pier-guest"))
	for name, pkg := range map[string]string{"pier": "pier/cmd/pier", sdkProgram: "pier/bench/sdk"} {
		program, err := sandboxtest.Build(pkg)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(bin, name), program, 0o755))
	}
	measure := func(args ...string) (rows []row) {
		t.Helper()
		var table, progress strings.Builder
		if err := run(t.Context(), append(args, "--scale", "0.01", "--bin", bin, "--json", bin+"/rows.json"), &table, &progress); err != nil {
			t.Fatalf("%v\n%s", err, &progress)
		}
		data, err := os.ReadFile(bin + "/rows.json")
		must(t, errors.Join(err, json.Unmarshal(data, &rows)))
		for _, r := range rows {
			if !strings.Contains(table.String(), "| "+r.Figure+" |") {
				t.Errorf("the table lacks %q", r.Figure)
			}
		}
		return rows
	}

	var names []string
	for _, w := range works() {
		// Its first build compiles much of Go's standard library.
		if w.name != "build" {
			names = append(names, w.name)
		}
	}
	rows := measure("--work", strings.Join(names, ","), "--peers", "none")
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.Work == name }) {
			t.Errorf("%s gave no figure", name)
		}
	}

	rows = measure("--work", "cold", "--engines", "containerd", "--interfaces", "json,rpc,sdk", "--peers", "pi")
	if len(rows) != 3 || slices.ContainsFunc(rows, func(r row) bool { return r.Lead == 0 || r.Verdict == "" }) {
		t.Errorf("beside Pi, the rows are %+v", rows)
	}

	rows = measure("--work", "bash", "--engines", "embedded", "--interfaces", "terminal", "--peers", "none")
	if os.Geteuid() == 0 && !slices.ContainsFunc(rows, func(r row) bool { return strings.Contains(r.Figure, "guest and filter") }) {
		t.Errorf("the sandbox's memory is not in %+v", rows)
	}
}

func TestUndoneWorkGivesNoFigure(t *testing.T) {
	const result = `{"input": [{"type": "function_call_output", "output": "41"}]}`
	for want, requests := range map[string][]string{
		"of 2 turns there were 1": {"{}"},
		"with 0 results":          {"{}", "{}"},
		`lacks "42"`:              {"{}", result},
	} {
		m := newModel()
		defer m.Close()
		m.load([]turn{call("42", "bash"), {Step: scripted.Text("done")}})
		for _, request := range requests {
			reply, err := http.Post(m.URL+"/v1/responses", "", strings.NewReader(request))
			must(t, err)
			must(t, reply.Body.Close())
		}
		if _, _, _, err := m.finish(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRowsAreJudged(t *testing.T) {
	l := &lab{}
	as := func(agent, engine, via string) *trial {
		return &trial{lab: l, entry: entry{player: player{agent, engine, via}}}
	}
	pier := as("pier", "docker", "print")
	for _, value := range []float64{1, 10, 900} {
		pier.record("a", lead(4), value)
	}
	as("pi", "", "print").record("a", lead(4), 600)
	as("codex", "", "print").record("a", lead(4), 30)
	as("pi", "", "rpc").record("a", lead(4), 1)
	pier.record("alone", lead(4), 1)
	pier.time("b", goal{Cost: 1.3}, 1200e6)
	pier.timePlain("b", 1000e6)
	pier.record("c", goal{Under: 25}, 25)
	pier.record("d", goal{Over: 300}, 301)

	var table strings.Builder
	must(t, writeMarkdown(&table, l.results.rows()))
	const want = `| a | 600 | 30 |  | 10 | 3.00 | 4 | **missed** |
| alone |  |  |  | 1 |  | 4 |  |
| b, ms |  |  | 1,000 | 1,200 | 1.20× | 1.3× | met |
| c |  |  |  | 25 |  | under 25 | **missed** |
| d |  |  |  | 301 |  | over 300 | met |
`
	if !strings.Contains(table.String(), want) {
		t.Errorf("got\n%s", &table)
	}
}

func TestUnknownNamesAreRefused(t *testing.T) {
	for _, flag := range []string{"--work", "--engines", "--interfaces", "--peers"} {
		if err := run(t.Context(), []string{flag, "dokcer"}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), flag+`: "dokcer" is none of`) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
