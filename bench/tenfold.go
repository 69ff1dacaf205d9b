package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"pier/agent/session"
	"pier/internal/home"
	"pier/runner/approve"
)

// tenfold has about ten times the usual amount of one thing at a time. A larger scale shows whatever grows faster than its input.
func tenfold(t *trial) {
	for _, fill := range []func(*place) (label string){
		(*place).longInstructions, (*place).manyTemplates, (*place).manyModels, (*place).manySessions, (*place).manyAnswers, (*place).manyPastCalls,
	} {
		p := t.seen("")
		label := fill(p)
		for i := range t.repeats(5) {
			change := t.bash(fmt.Sprintf("echo $((6*7)) >>notes%d; cat notes%[1]d", i), "42")
			t.time(label+": one-call run", lead(4), p.run(change).whole())
		}
		t.time(label+": resume", lead(4), p.play(script{resume: true}).firstRequest())
	}
}

func numbered(n int, format string) (items []string) {
	for i := range n {
		items = append(items, fmt.Sprintf(format, i))
	}
	return items
}

func (p *place) writeJSON(name string, value map[string]any) {
	text, err := json.MarshalIndent(value, "", "  ")
	p.check(err)
	p.write(name, string(text))
}

func (p *place) longInstructions() string {
	kilobytes := p.size(100)
	for _, dir := range []string{p.home, p.project} {
		p.write(dir+"/AGENTS.md", dir+"\n"+strings.Repeat(paragraph, kilobytes*500/len(paragraph)))
	}
	return count(kilobytes) + " kB of instructions"
}

func (p *place) manyTemplates() string {
	names := numbered(p.size(200), "template-%d")
	for _, name := range names {
		p.write(p.home+"/prompts/"+name+".md", "---\ndescription: Asks for "+name+".\n---\n"+strings.Repeat(paragraph, 10)+"$@\n")
	}
	return count(len(names)) + " templates"
}

// manyModels also has the settings name each of them.
func (p *place) manyModels() string {
	ids := append(numbered(p.size(200)-1, "model-%d"), "m")
	var models []map[string]any
	var enabled []string
	for _, id := range ids {
		models, enabled = append(models, map[string]any{"id": id, "contextWindow": 100_000_000, "maxTokens": 8192}), append(enabled, "scripted/"+id)
	}
	p.writeJSON(p.home+"/models.json", map[string]any{"providers": map[string]any{
		"scripted": map[string]any{"baseUrl": p.model.URL + "/v1", "api": "openai-responses", "apiKey": "none", "models": models},
	}})
	p.writeJSON(p.home+"/settings.json", map[string]any{"defaultProvider": "scripted", "defaultModel": "m", "enabledModels": enabled})
	return count(len(ids)) + " models"
}

func (p *place) manySessions() string {
	ids := numbered(p.size(2000), "stored-%d")
	for _, id := range ids {
		p.write(session.DirFor(p.home+"/sessions", p.project)+"/2026-01-01T00-00-00-000Z_"+id+".jsonl",
			fmt.Sprintf(`{"type":"session","version":3,"id":%q,%s,"cwd":%q}`+"\n", id, timestamp, p.project))
	}
	return count(len(ids)) + " sessions"
}

func (p *place) manyAnswers() string {
	commands := numbered(p.size(500), "deploy%d --now")
	p.check(approve.Memory(home.Dir(p.home).Project(p.project, "approvals.json")).Add(approve.Remembered{Commands: commands}))
	return count(len(commands)) + " approvals"
}

// manyPastCalls fills the audit log and the checkpoints, which Pi does not have.
func (p *place) manyPastCalls() string {
	runs, calls := p.size(20), make([]turn, p.repeats(100))
	for i := range calls {
		calls[i] = p.bash(fmt.Sprintf("echo $((%d+1)) | tee -a past", i), fmt.Sprint(i+1))
	}
	for run := 0; run < runs && p.agent == "pier"; run++ {
		p.run(calls...)
	}
	return count(runs*len(calls)) + " past calls"
}
