package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pier/internal/scripted"
	"pier/internal/ttytest"
)

const sampleTasks = `tasks:
  - {name: finished, prompt: "echo batched >batched.txt"}
  - {name: unfinished, prompt: "echo half >half.txt", max_turns: 1}
`

// TestRecordSample makes the sample for a release that changes a format. Those of earlier releases stay as they are.
//
//	PIER_TEST_RECORD=v2 scripts/test ./e2e -run TestRecordSample
func TestRecordSample(t *testing.T) {
	version := os.Getenv("PIER_TEST_RECORD")
	if version == "" {
		t.Skip("runs only on request")
	}
	folder, _ := filepath.Abs("testdata/stored/" + version)
	if err := os.Mkdir(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	s := &sample{world: newWorld(t), server: startGuardedServer(t)}
	s.recordSetUp(t)
	s.recordWork(t)
	s.recordOtherRuns(t)

	s.pier(t, 0, "sandbox", "rm")
	s.run(t, "sh", "-ec", `cd "$PIER_HOME"; rm -r guest models.json packages/v1/own; rm -rf ca layers projects/*/sandboxes projects/*/copies
		sed -i -E 's/"origin":\{[^}]*\}/"origin":{"host":"laptop","user":1000,"project":"\/src\/app"}/' telemetry/*.jsonl`)
	s.save(t, folder)
}

func (s *sample) recordSetUp(t *testing.T) {
	s.put(t, s.Home+"/.gitconfig", "[user]\nname = pier\nemail = pier@localhost\n[core]\nlogAllRefUpdates = false\n")
	s.put(t, ".pier/policy.yaml", "version: 1\npaths: {hide: [secrets/]}\nnetwork: {allow: [approved.test]}\n")
	s.run(t, "sh", "-ec", `git init -q -b main --template=; git config core.logAllRefUpdates false
		echo old >main.c; mkdir notes .vscode; echo kept >notes/todo; echo old >.vscode/tasks.json; echo {} >.mcp.json; git add -A; git commit -qm first
		printf 'sample-key' | pier auth login xai`)
	s.pier(t, 0, "policy", "approve", "--yes")
	s.put(t, s.PierHome+"/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\n")

	registry := startKitRegistry(t)
	registry.publish("1.0.0", "true")
	s.put(t, s.Home+"/.npmrc", "registry=http://npm.example.com/\n//npm.example.com/:_authToken="+npmToken+"\n")
	s.cachePi(t)
	s.nodePolicy(t, fmt.Sprintf("network: {hosts: {npm.example.com: %q}}", registry.address))
	installer := *s.world
	installer.Project = s.Outside // its log, which names the machine's image of Node, is left out
	installer.pier(t, 0, "install", "npm:kit")
	s.run(t, "sh", "-ec", `for state in "$PIER_HOME"/projects/*; do [ -e "$state/approved-policy.json" ] || rm -r "$state"; done`)

	s.withBrowser(t)
	s.userPolicy(t, "version: 1", "commands: {ask: [touch asked]}", "limits: {pids: 1234}", fmt.Sprintf("network: {host_ports: [%d]}", s.server.port))
	s.pier(t, 0, "mcp", "add", "signed", "--url", s.server.URL+"/mcp")
	s.pier(t, 0, "mcp", "login", "signed")
	s.run(t, "rm", s.PierHome+"/mcp.json") // so that no later run logs the server's port
}

func (s *sample) recordWork(t *testing.T) {
	term := ttytest.New(t)
	run := s.puppet(t, term, "--no-approve", "--session-id", "work")
	run.start("touch asked")
	sayYes(term, "touch asked", answerAlways)
	run.result()
	run.start("curl -s always.test")
	sayYes(term, "connect to always.test", answerAlways)
	run.result()
	run.finish("asked twice")

	s.serveModel(t,
		scripted.Calls(scripted.Tool("write", "path", "new.txt", "content", "made\n"), scripted.Tool("edit", "path", "main.c", "oldText", "old", "newText", "new")),
		scripted.Step{Thinking: "a thought", Text: "first reply"},
		scripted.Bash(`echo astray >>main.c; ln -s main.c link; printf '\0\1' >blob`), scripted.Text("second reply"),
		scripted.Bash(`rm -r notes .mcp.json; chmod +x new.txt; git commit -qm second main.c; echo new >.vscode/tasks.json; echo planted >>/skills/user/tidy/SKILL.md; curl -s refused.test`),
		scripted.Text("third reply"))
	for _, args := range [][]string{{"-p", "first task"}, {"-p", "second task"}, {"undo"}, {"-p", "third task"}} {
		if args[0] == "-p" {
			args = append(args, "--session-id", "work")
		}
		s.pier(t, 0, args...)
	}
}

func (s *sample) recordOtherRuns(t *testing.T) {
	s.serveModel(t, always(obey)...)
	s.pier(t, 0, "--review", "--session-id", "reviewed", "-p", "echo reviewed >>main.c; git commit -qm third main.c; echo loose >loose.txt; echo hook >.envrc")
	s.review, _, _ = strings.Cut(s.run(t, "sh", "-c", `ls "$PIER_HOME"/projects/*/reviews | grep -v session`), "\n")

	s.put(t, s.Outside+"/tasks.yaml", sampleTasks)
	s.pier(t, 4, "batch", s.Outside+"/tasks.yaml", "--out", s.Outside+"/results")

	s.fakeInhibitor(t)
	id := s.run(t, "pier", "--detach", "--session-id", "detached", "echo from afar")
	s.pier(t, 0, "logs", "-f", id)

	s.govern(t, "telemetry: {endpoint: "+s.server.URL+"/nowhere, headers: {Authorization: $UNSET}}")
	ends(t, s.governed("sandbox", "exec", "echo", "queued"), 0)
}
