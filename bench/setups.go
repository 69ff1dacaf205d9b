package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"pier/agent/extension"
	"pier/agent/packages"
	"pier/internal/home"
	"pier/runner"
)

// everyday measures a start and a turn in a place that has something unusual. The last turn shows that it is at work.
func (p *place) everyday(label string, runGoal, turnGoal goal, proof turn) played {
	p.run(p.oneCall())
	for range p.repeats(3) {
		p.time(label+": one-call run", runGoal, p.run(p.oneCall()).whole())
	}
	turns := p.repeats(30) + 1
	run := p.run(append(p.sums(turns), proof)...)
	p.time(label+": bash turn", turnGoal, run.gaps()[1:turns]...)
	return run
}

func manySkills(t *trial) {
	p, skills := t.newPlace(""), t.size(500)
	for i := range skills {
		p.write(fmt.Sprintf("%s/skills/skill-%d/SKILL.md", p.home, i), fmt.Sprintf(
			"---\nname: skill-%d\ndescription: Does job %[1]d of the team's. Use it when asked to check, build or release part %[1]d.\n---\n%s", i, strings.Repeat(paragraph, 20)))
	}
	run := p.everyday(count(skills)+" skills", lead(4), lead(4), t.oneCall())
	if last := fmt.Sprint("skill-", skills-1); !strings.Contains(run.request, last) {
		t.failf("the model was not told of %s", last)
	}
}

// manyRules holds pier, with rules of every kind, against peers that have none.
func manyRules(t *trial) {
	p, proof, each := t.newPlace(""), t.oneCall(), t.size(1000)
	if t.agent == "pier" {
		list := func(patterns ...string) string {
			var items []string
			for i := range each {
				for _, pattern := range patterns {
					items = append(items, fmt.Sprintf("%q", fmt.Sprintf(pattern, i)))
				}
			}
			return "[" + strings.Join(items, ", ") + "]"
		}
		p.setPolicy(p.usualImage(), fmt.Sprintf("paths: {hide: %s, read_only: %s, hold: %s}\nnetwork: {allow: %s, deny: %s}\ncommands: {deny: %s}\n",
			list("secret%d/", "*.key%d", "**/conf%d/*.yaml"), list("/vendor%d/**", "gen%d_*.go"), list("tool%d.json"),
			list("host%d.test", "*.zone%d.test"), list("bad%d.test"), list("deploy%d --now")))
		p.write(fmt.Sprintf("%s/a.key%d", p.project, each-1), "")
		p.write(p.project+"/shown", "")
		proof = t.bash("echo sees $(ls).", "sees shown.")
	}
	label := count(10*each) + " rules"
	p.everyday(label, lead(4), lead(4), proof)
	var writes []turn
	for i := range t.repeats(15) + 1 {
		writes = append(writes, t.bash(fmt.Sprintf("mkdir -p src/part%d; echo $((6*7)) >src/part%[1]d/new.go; cat src/part%[1]d/new.go", i), "42"))
	}
	t.time(label+": a turn that makes a file", lead(3), p.run(writes...).gaps()[1:]...)
}

const guard = `export default function (pi) {
	pi.on("tool_call", (event) => {
		if (event.toolName === "bash" && /\bforbidden\b/.test(event.input.command)) return { block: true, reason: "The guard said no." };
	});
}`

func guardingExtension(t *trial) {
	p := t.newPlace("")
	if t.agent == "pier" {
		p.readyForExtensions()
	}
	p.write(p.home+"/extensions/guard.ts", guard)
	p.everyday("a guarding extension", lead(1), lead(2), t.bash("echo forbidden", "The guard said no."))
}

// readyForExtensions gives pier a Node and Pi's package, so that it downloads neither.
func (p *place) readyForExtensions() {
	if p.image == "" && p.engine != "kubernetes" {
		registry := p.setting("PIER_TEST_NODE", "test-node")
		if p.engine == "docker" {
			p.setPolicy(registry+"/node:24", "")
		} else {
			cache, err := os.UserCacheDir()
			p.check(err)
			p.env = append(p.env, "PATH="+cache+"/pier-dev/node-24/bin:"+os.Getenv("PATH"))
		}
	}
	var major int
	version := p.run(p.bash("node --version", "")).results[0]
	if _, _ = fmt.Sscanf(version, "v%d", &major); major < 24 {
		p.check(fmt.Errorf("%w: it needs an image with Node 24, and this one says %q", errSkipped, version))
	}

	never, cancel := context.WithCancel(p.ctx)
	cancel()
	dir, _ := packages.Own(never, runner.Config{Home: home.Dir(p.home), Engine: "none"}, extension.Pi) // it fails, but names the folder
	p.check(os.MkdirAll(dir, 0o755))
	p.check(os.Symlink(p.piModules(), dir+"/node_modules"))
}
