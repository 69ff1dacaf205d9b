package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"pier/internal/scripted"
)

const (
	sdkProgram = "pier-bench-sdk"
	prompt     = "go"
	// patience ends a run that hangs.
	patience = 10 * time.Minute
)

// A played run has been checked.
type played struct {
	timeline
	began, ended time.Time
	request      string   // the last
	results      []string // of its calls, with those of earlier runs in the session
}

func (r played) firstRequest() time.Duration { return r.arrived[0].Sub(r.began) }
func (r played) whole() time.Duration        { return r.ended.Sub(r.began) }

// gaps returns the time from each reply to the next request: the agent's own work, and the tool's.
func (r played) gaps() (gaps []time.Duration) {
	for i, next := range r.arrived[1:] {
		gaps = append(gaps, next.Sub(r.answered[i]))
	}
	return gaps
}

// bash makes a turn whose command must print want.
func (t *trial) bash(command, want string) turn {
	if t.agent == "codex" {
		return call(want, "exec_command", "cmd", command, "login", false, "yield_time_ms", 30_000)
	}
	return call(want, "bash", "command", command)
}

func call(want, tool string, args ...any) turn {
	return turn{Step: scripted.Calls(scripted.Tool(tool, args...)), want: want}
}

// A script is a run of one prompt.
type script struct {
	calls  []turn
	last   turn // the reply in words, which gets a lastWord at its end
	resume bool
	// look is called while the agent waits for the last reply.
	look func(pid int)
}

// lastWord returns the end of a run's last reply: one letter, so that no way of drawing it can split it, and not that of a recent run.
func (p *place) lastWord() string {
	p.prompts++
	return string(rune('А' + p.prompts%26))
}

func (p *place) run(calls ...turn) played { return p.play(script{calls: calls}) }

func (p *place) play(s script) (run played) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	argv := append(p.argv(s.resume), p.promptArgs()...)
	cmd := p.commandIn(ctx, argv[0], argv[1:]...)
	pid, lastWord := make(chan int, 1), p.lastWord()
	if s.last.Text += lastWord; s.look != nil {
		s.last.first = func() { s.look(<-pid) }
	}
	p.model.load(append(slices.Clip(s.calls), s.last))
	log, err := os.Create(p.root + "/log")
	p.check(err)
	defer log.Close()

	started := func() { pid <- cmd.Process.Pid }
	run.began = time.Now()
	switch p.via {
	case "terminal":
		run.ended, err = onTerminal(cmd, log, started, lastWord)
	case "rpc":
		err = overRPC(cmd, log, started, p.agent == "codex")
		run.ended = time.Now()
	default:
		cmd.Stdout, cmd.Stderr = log, log
		if err = cmd.Start(); err == nil {
			started()
			err = cmd.Wait()
		}
		run.ended = time.Now()
	}
	var undone error
	run.timeline, run.request, run.results, undone = p.model.finish()
	if err = errors.Join(err, undone); err != nil {
		said, _ := os.ReadFile(log.Name())
		p.failf("%w\nthe agent ended with %q", err, tail(string(said)))
	}
	return run
}

// argv starts the agent in its interface.
func (p *place) argv(resume bool) (argv []string) {
	switch {
	case p.agent == "codex":
		// npm's launcher would add a start of Node.
		programs, _ := filepath.Glob(p.script("bench-codex") + "/node_modules/@openai/codex-*/vendor/*/bin/codex")
		if len(programs) != 1 {
			p.failf("Codex's package has %d programs for this machine", len(programs))
		}
		return append(programs, map[string][]string{
			"print": {"exec", "--skip-git-repo-check"}, "json": {"exec", "--skip-git-repo-check", "--json"},
			"rpc": {"app-server"}, "terminal": {"--no-daemon"},
		}[p.via]...)
	case p.agent == "pi" && p.via == "sdk":
		argv = []string{p.piBin() + "/node", p.repo + "/bench/sdk/pi.mjs", filepath.Join(p.piModules(), piPackage, "dist/index.js")}
	case p.agent == "pi":
		argv = []string{p.piBin() + "/pi"}
	case p.via == "sdk":
		argv = []string{filepath.Join(p.bin, sdkProgram)}
	default:
		argv = []string{p.pier()}
	}
	if resume {
		argv = append(argv, "-c")
	}
	return append(argv, map[string][]string{"print": {"-p"}, "json": {"--mode", "json"}, "rpc": {"--mode", "rpc"}}[p.via]...)
}

func (p *place) promptArgs() []string {
	if p.via == "rpc" {
		return nil
	}
	return []string{prompt}
}

// overRPC sends the prompt, reads every event as a client must, and hangs up when the agent has finished.
func overRPC(cmd *exec.Cmd, log io.Writer, started func(), codex bool) error {
	stdin, _ := cmd.StdinPipe() // these fail only if the stream is set already
	stdout, _ := cmd.StdoutPipe()
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	started()
	// An agent that has stopped reading is reported by Wait.
	send := func(line string) { _, _ = io.WriteString(stdin, line+"\n") }
	end := `"agent_settled"`
	if codex {
		end = `"turn/completed"`
		send(`{"id":1,"method":"initialize","params":{"clientInfo":{"name":"pier-bench","version":"1"}}}`)
	} else {
		send(`{"type":"prompt","message":"` + prompt + `"}`)
	}
	lines := bufio.NewScanner(stdout)
	for lines.Buffer(make([]byte, 1<<16), 1<<30); lines.Scan(); {
		switch head := lines.Bytes()[:min(len(lines.Bytes()), 100)]; {
		case bytes.Contains(head, []byte(end)):
			stdin.Close()
		case bytes.Contains(head, []byte(`"success":false`)), bytes.Contains(head, []byte(`"method":"select"`)), bytes.HasPrefix(head, []byte(`{"error"`)):
			// After a refusal or a question, nothing more would happen.
			fmt.Fprintln(log, lines.Text())
			stdin.Close()
		case codex && bytes.HasPrefix(head, []byte(`{"id":1,`)):
			send(`{"method":"initialized"}` + "\n" + `{"id":2,"method":"thread/start","params":{}}`)
		case codex && bytes.HasPrefix(head, []byte(`{"id":2,`)):
			thread := gjson.GetBytes(lines.Bytes(), "result.thread.id").Raw
			send(`{"id":3,"method":"turn/start","params":{"threadId":` + thread + `,"input":[{"type":"text","text":"` + prompt + `"}]}}`)
		}
	}
	return errors.Join(lines.Err(), cmd.Wait())
}

// onTerminal returns when the last reply had been drawn.
func onTerminal(cmd *exec.Cmd, log io.Writer, started func(), lastWord string) (time.Time, error) {
	s, err := startScreen(cmd)
	if err != nil {
		return time.Time{}, err
	}
	defer s.stop()
	started()
	drawn, err := s.await(lastWord)
	if err != nil {
		fmt.Fprint(log, s.recent())
	}
	return drawn, err
}
