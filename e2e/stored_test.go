package e2e

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"pier/internal/scripted"
)

// eachSample runs a test on a fresh copy of what each release stored.
func eachSample(t *testing.T, test func(*testing.T, *sample)) {
	t.Parallel()
	folders, _ := filepath.Glob("testdata/stored/v*")
	if len(folders) == 0 {
		t.Fatal("there is no sample")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, openSample(t, folder)) })
	}
}

func (w *world) wantFiles(t *testing.T, want map[string]string) {
	t.Helper()
	for name, content := range want {
		if got := w.onHost(t, name).text; got != content {
			t.Errorf("%s has %.200q, want %.200q", name, got, content)
		}
	}
}

func TestStoredSessionGoesOnUnderItsRules(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.pier(t, 0, "policy", "show").has("approved.test", "always.test", "secrets/", "touch asked", "1234").lacks("not in force", "not approved")
		s.pier(t, 0, "auth", "print-api-key", "--provider", "xai").has("sample-key")
		s.pier(t, 0, "list").has("npm:kit", "1.0.0")
		before := s.audited(t)
		s.pier(t, 0, "audit").has("asked    command touch asked: always", "changed  new.txt", "held     .vscode/tasks.json", "refused  host refused.test:80")

		run := s.puppet(t, nil, "--offline", "--session", "work")
		request := run.model.Last()
		told{t, string(request.Body)}.has("asked twice", "first task", "first reply", "second task", "third reply", "Sweeps, in version 1.0.0")
		if got := len(request.Results()); got != 6 {
			t.Errorf("the model got %d results, want 6", got)
		}
		run.bash("touch asked && cat .vscode/tasks.json /skills/user/tidy/SKILL.md; echo later >later.txt").has("new\n", "planted").lacks("Not approved")
		run.finish("done").lacks("fork", "damaged")
		if after := s.audited(t); len(before) != 10 || len(after) != 11 {
			t.Errorf("the log had %d calls and now has %d, want 10 and 11", len(before), len(after))
		}
		s.pier(t, 0, "undo", "--no-review")
		s.wantFiles(t, map[string]string{"later.txt": "absent", "new.txt": "made\n"})
	})
}

func TestStoredCheckpointsAreRestored(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.pier(t, 0, "checkpoints", "--no-review").has("first task", "edit main.c → changed main.c", "second task", "third task")
		s.pier(t, 0, "diff", "0", "3").has("-old\n+new\n", "+made\n")
		s.pier(t, 0, "undo", "--no-review").has(`undid "third task"`)
		s.wantFiles(t, map[string]string{"notes/todo": "kept\n", "main.c": "new\n"})
		told{t, s.run(t, "sh", "-ec", "git fsck; git log --format=%s; test ! -x new.txt")}.has("first").lacks("second")
		s.pier(t, 0, "undo", "--no-review", "4") // on the branch that an undo left
		s.wantFiles(t, map[string]string{"link": "new\nastray\n", "blob": "\x00\x01"})
		s.pier(t, 0, "undo", "--no-review", "0")
		s.wantFiles(t, map[string]string{"main.c": "old\n", "new.txt": "absent", "blob": "absent", "asked": "absent"})
	})
}

func TestStoredHeldChangesAndReviewAreApplied(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.pier(t, 0, "diff", "--no-review").has("deleted .mcp.json", "-old\n+new\n", "+planted\n")
		s.pier(t, 0, "apply", "--no-review")
		s.wantFiles(t, map[string]string{".mcp.json": "absent", ".vscode/tasks.json": "new\n"})
		s.onHost(t, "../pier/skills/tidy/SKILL.md").has("planted")

		s.pier(t, 0, "reviews").has(s.review)
		s.pier(t, 0, "checkpoints", "--review", s.review).has("new loose.txt")
		s.pier(t, 0, "diff").has("+reviewed\n", "+loose\n", "# +hook\n").lacks("new.txt", "tasks.json")
		s.serveModel(t, scripted.Bash("git log -1 --format=%s; cat .envrc"), scripted.Step{Expect: []string{"third\nhook"}, Text: "ok"})
		s.pier(t, 0, "--offline", "--session", "reviewed", "-p", "more").has("going on in review " + s.review)
		s.pier(t, 0, "apply", "--held").has("is closed")
		s.wantFiles(t, map[string]string{"main.c": "new\nreviewed\n", "loose.txt": "loose\n", ".envrc": "hook\n"})
	})
}

func moreTurns() string { return strings.Replace(sampleTasks, "max_turns: 1", "max_turns: 5", 1) }

func TestStoredRunsAreReadAndFinished(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.pier(t, 0, "ps", "-a").has("done", "echo from afar")
		s.pier(t, 0, "logs").has("| from afar", "The run is done")
		s.pier(t, 0, "logs", "--json").has(`"role":"toolResult"`, `"type":"run_report"`)

		results := s.Outside + "/results"
		s.pier(t, 0, "audit", "--verify", results+"/finished/audit.jsonl").has("calls: 1 ")
		s.put(t, s.Outside+"/tasks.yaml", moreTurns())
		model := s.serveModel(t, scripted.Bash("cat half.txt >whole.txt"), scripted.Text("finished"))
		s.pier(t, 0, "batch", s.Outside+"/tasks.yaml", "--out", results)
		if requests := model.Requests(); len(requests) != 2 || len(requests[0].Results()) != 1 {
			t.Errorf("the unfinished task alone should go on, in its session: %d requests", len(requests))
		}
		s.run(t, "git", "apply", results+"/finished/changes.patch", results+"/unfinished/changes.patch")
		s.wantFiles(t, map[string]string{"batched.txt": "batched\n", "half.txt": "half\n", "whole.txt": "half\n"})
		s.onHost(t, "../outside/results/unfinished/report.json").has(`"turns": 3`)
	})
}

func TestStoredSignInAndTelemetryAreUsed(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.server.change(func() { s.server.issued = 1 }) // only the stored refresh token gets a new access token
		s.pier(t, 0, "mcp", "add", "signed", "--url", s.server.URL+"/mcp")
		s.pier(t, 0, "mcp", "list").has("signed: connected")

		var mu sync.Mutex
		var sent strings.Builder
		collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			_, _ = io.Copy(&sent, r.Body)
			_, _ = io.WriteString(w, "{}")
		}))
		defer collector.Close()
		s.govern(t, "telemetry: {endpoint: "+collector.URL+"}")
		ends(t, s.governed("audit", "--send"), 0)
		mu.Lock()
		defer mu.Unlock()
		told{t, sent.String()}.has("resourceSpans", "resourceLogs", "echo queued")
	})
}

// A user who goes back to an older pier is told so, and finds everything there on coming forward again.
func TestNewerFormatsAreRefusedAndKept(t *testing.T) {
	eachSample(t, func(t *testing.T, s *sample) {
		s.serveModel(t)
		s.put(t, s.Outside+"/tasks.yaml", moreTurns())
		s.govern(t, "telemetry: {endpoint: "+s.server.URL+"}")
		state := "pier/projects/" + s.machineWords(t)[0][1]
		batch := "batch " + s.Outside + "/tasks.yaml --out " + s.Outside + "/results"
		const change = "sandbox exec rm main.c"
		for _, c := range []struct {
			files    string
			commands []string
		}{
			{"pier/sessions/*/*_work.jsonl", []string{"--session work -p more"}},
			{"pier/policy.yaml", []string{"policy show", change}},
			{state + "/policy.yaml", []string{"policy show"}},
			{"project/.pier/policy.yaml", []string{"policy show"}},
			{state + "/approvals.json", []string{"sandbox exec touch asked"}},
			{state + "/audit/*", []string{"audit --verify", change}},
			{state + "/checkpoints/log", []string{"checkpoints --no-review", "undo --no-review", "apply --no-review .vscode/tasks.json", change}},
			{state + "/held/*.json", []string{"diff --no-review", "apply --no-review", "discard --no-review", change}},
			{state + "/held/mounts/*/origin", []string{"diff --no-review", "discard --no-review"}},
			{state + "/reviews/*/review.json", []string{"reviews", "diff", "discard --review " + s.review, "--session reviewed -p more"}},
			{state + "/tasks/*/review.json", []string{batch}},
			{"pier/runs/*/run.json", []string{"ps -a", "logs"}},
			{"pier/runs/*/report.json", []string{"ps -a", "logs"}},
			{"outside/results/*/task.json", []string{batch}},
			{"outside/results/*/spent.json", []string{batch}},
			{"outside/results/finished/report.json", []string{batch}},
			{"pier/telemetry/*.jsonl", []string{"audit --send"}},
		} {
			t.Run(strings.TrimPrefix(c.files, state+"/"), func(t *testing.T) {
				s.raiseVersion(t, c.files)
				for _, command := range c.commands {
					s.wantRefusal(t, command)
				}
			})
		}

		// An approval that cannot be read grants nothing.
		s.raiseVersion(t, state+"/approved-policy.json")
		s.pier(t, 0, "policy", "explain", "approved.test:443").has("version 99", "Asks first")
	})
}

// raiseVersion makes files out to be of version 99, until the test ends.
func (s *sample) raiseVersion(t *testing.T, pattern string) {
	names, _ := filepath.Glob(s.root + "/" + pattern)
	if len(names) == 0 {
		t.Fatal("the sample has no such file")
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		s.put(t, name, regexp.MustCompile(`(version"?: ?)\d+`).ReplaceAllString(string(data), "${1}99"))
		t.Cleanup(func() { s.put(t, name, string(data)) })
		if dir := filepath.Dir(name); filepath.Base(dir) == "held" {
			s.put(t, dir+"/stamp", rand.Text()) // as any writer tells a running sandbox
		}
	}
}

func (s *sample) wantRefusal(t *testing.T, command string) {
	before := filesUnder(t, s.root)
	cmd := s.command("pier", strings.Fields(command)...)
	if command == "audit --send" {
		cmd = s.governed("audit", "--send")
	}
	out, err := cmd.CombinedOutput()
	if err == nil || !regexp.MustCompile(`(version |format |not ")99`).Match(out) {
		t.Errorf("pier %s: %v, and the version is to be named:\n%s", command, err, out)
	}
	after := filesUnder(t, s.root)
	// These say how things stand, and hold nothing of the user's.
	rewritten := regexp.MustCompile(`/(sandboxes/.*|checkpoints/runs/.*|audit/head.json|engine.json|unfinished/(report|spent).json)$`)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		now, kept := after[name]
		// Only a file that this pier reads may grow.
		grown := strings.HasPrefix(now, before[name]) && !regexp.MustCompile(`version"?: ?99`).MatchString(now)
		if !rewritten.MatchString(name) && (!kept || now != before[name] && !grown) {
			t.Errorf("pier %s has changed %s", command, name)
		}
	}
}
