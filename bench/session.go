package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"pier/agent/session"
)

// A sessionFile writes entries that pier and Pi both read. Its texts are ASCII, which %q quotes as JSON does.
type sessionFile struct {
	*bufio.Writer
	entries, bytes int
}

const timestamp = `"timestamp":"2026-01-01T00:00:00.000Z"`

// storeSession makes the project's only session.
func (p *place) storeSession(fill func(*sessionFile)) {
	dir := session.DirFor(p.home+"/sessions", p.project)
	p.check(errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)))
	file, err := os.Create(dir + "/2026-01-01T00-00-00-000Z_stored.jsonl")
	p.check(err)
	s := &sessionFile{Writer: bufio.NewWriter(file)}
	fmt.Fprintf(s, `{"type":"session","version":3,"id":"stored",%s,"cwd":%q}`+"\n", timestamp, p.project)
	fill(s)
	p.check(errors.Join(s.Flush(), file.Sync(), file.Close()))
}

func entryID(n int) string { return fmt.Sprintf(`"%08x"`, n) }

func (s *sessionFile) add(kind, members string) {
	parent := "null"
	if s.entries > 0 {
		parent = entryID(s.entries - 1)
	}
	n, _ := fmt.Fprintf(s, `{"type":%q,"id":%s,"parentId":%s,%s,%s}`+"\n", kind, entryID(s.entries), parent, timestamp, members) // Flush reports it
	s.entries, s.bytes = s.entries+1, s.bytes+n
}

func (s *sessionFile) message(role, members string) {
	s.add("message", fmt.Sprintf(`"message":{"role":%q,%s,"timestamp":1}`, role, members))
}

func (s *sessionFile) user(text string) { s.message("user", fmt.Sprintf(`"content":%q`, text)) }

func (s *sessionFile) assistant(text string) {
	s.reply("stop", fmt.Sprintf(`{"type":"text","text":%q}`, text))
}

func (s *sessionFile) reply(stop, block string) {
	s.message("assistant", fmt.Sprintf(`"content":[%s],"api":"openai-responses","provider":"scripted","model":"m","stopReason":%q,`+
		`"usage":{"input":1,"output":1,"cacheRead":0,"cacheWrite":0,"totalTokens":2,"cost":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"total":0}}`, block, stop))
}

func (s *sessionFile) bash(output string) {
	id := fmt.Sprint("call_stored_", s.entries)
	s.reply("toolUse", fmt.Sprintf(`{"type":"toolCall","id":%q,"name":"bash","arguments":{"command":"cat notes.md"}}`, id))
	s.message("toolResult", fmt.Sprintf(`"toolCallId":%q,"toolName":"bash","content":[{"type":"text","text":%q}],"isError":false`, id, output))
}

// callsInContext is how many calls of a long session follow each compaction.
const callsInContext = 100

// withLongSession has a session that has been compacted whenever its context filled, as any of that size has.
func (t *trial) withLongSession() (p *place, label string) {
	megabytes, p := t.size(100), t.seen("")
	p.storeSession(func(s *sessionFile) {
		for s.bytes < megabytes*1e6 {
			kept := s.entries
			s.user("Go on.")
			if kept > 0 {
				s.add("compaction", `"summary":"The work so far.","tokensBefore":150000,"firstKeptEntryId":`+entryID(kept))
			}
			for range callsInContext {
				s.bash(strings.Repeat(paragraph, 30))
			}
			s.assistant("Done.")
		}
	})
	return p, fmt.Sprintf("a session of %d MB", megabytes)
}

func largeSession(t *trial) {
	p, label := t.withLongSession()
	turns := t.repeats(10)
	for i := range t.repeats(3) {
		run := p.weigh(label, smallSandbox(), script{calls: t.sums(turns), resume: true})
		if want := callsInContext + (i+1)*turns; len(run.results) != want {
			t.failf("the session came back with %d results, not %d", len(run.results), want)
		}
		t.time(label+": resume", lead(5), run.firstRequest())
		t.time(label+": turn", lead(3), run.gaps()...)
	}
}

func sessionTree(t *trial) {
	p, label := t.withLongSession()
	for range t.repeats(3) {
		p.atKeyboard(true, func(s *screen, ready time.Duration) {
			t.time(label+": first frame", lead(2), ready)
			s.press("\x7f/tre")
			p.echo(s, "e", "tree")
			time.Sleep(200 * time.Millisecond) // for the menu of commands to be drawn
			t.time(label+": /tree", lead(2), p.echo(s, "\r", map[string]string{"pier": "Tree (", "pi": "Session Tree"}[t.agent]))
		})
	}
}
