package main

import (
	"fmt"
	"os"
	"time"
)

// A comparison is work that is done in /workspace, and in a plain folder of the same container.
type comparison struct {
	label   string
	cost    float64 // the goal
	prepare string  // before each sample, and not timed
	command string
	want    string
}

const plainFolder = "~/plain"

// withPlainFolder makes a place whose sandbox has a copy of the project in its home folder.
func (t *trial) withPlainFolder(project, hostPorts string) *place {
	p := t.newPlace(project)
	// Where it could ask, pier would wait to hear whether to allow the project's registries.
	p.setPolicy(p.usualImage(), "network: {otherwise: deny, host_ports: ["+hostPorts+"]}")
	p.run(t.bash("set -e; cp -a . "+plainFolder+"; cd; "+t.settle()+"; echo $((6*7))", "42"))
	return p
}

// compare times whole turns, so the cost includes the checkpoint. before is the time that the model takes over its first reply.
func (p *place) compare(c comparison, samples int, before time.Duration) {
	var calls []turn
	for range samples {
		for _, dir := range []string{"/workspace", plainFolder} {
			in := "set -eo pipefail; cd " + dir + "; "
			calls = append(calls, p.bash(in+c.prepare+"\necho $((6*7))", "42"), p.bash(in+c.command+"\necho end-$((6*7))", c.want+"end-42"))
		}
	}
	calls[1].first = func() { time.Sleep(before) }
	gaps := p.run(calls...).gaps()
	for i := 0; i < len(gaps); i += 4 {
		p.time(c.label, goal{Cost: c.cost}, gaps[i+1])
		p.timePlain(c.label, gaps[i+3])
	}
}

func filter(t *trial) {
	dir, folders := t.wideTree()
	p := t.withPlainFolder(dir, "")
	found := fmt.Sprintln(folders)
	const status, rg, grep = "echo changed $(git status --short | wc -l)", `rg -l '// 99$' . | wc -l`, `grep -rl '// 99$' pkg* | wc -l`
	p.compare(comparison{"git status, warm", 1.3, status, status, "changed 0\n"}, t.repeats(3), 0)
	p.compare(comparison{"rg, warm", 1.3, rg, rg, found}, t.repeats(3), 0)
	p.compare(comparison{"grep -r, warm", 1.3, grep, grep, found}, t.repeats(3), 0)

	// A new container's kernel has cached nothing of the project. The pause is about the time that a model takes to answer.
	for _, pause := range []time.Duration{0, time.Duration(t.repeats(3)) * time.Second} {
		t.output(p.command(t.pier(), "sandbox", "stop"))
		p.compare(comparison{fmt.Sprintf("the first rg, %v after the container starts", pause), 4, "", rg, found}, 1, pause)
	}

	part := max(1, folders/10)
	p.compare(comparison{
		"a checkout of " + count(part*filesInFolder) + " files", 4, "rm -rf out /tmp/index; mkdir out",
		fmt.Sprintf("GIT_INDEX_FILE=/tmp/index git --work-tree=out checkout -q HEAD -- $(seq -f pkg%%g 0 %d); ls out/pkg%[1]d | wc -l", part-1),
		fmt.Sprintln(filesInFolder),
	}, t.repeats(3), 0)
}

// goBuild builds a real module that needs no other. The standard library stays cached.
func goBuild(t *trial) {
	p := t.withPlainFolder(t.tree("module", func(dir string) {
		module, err := t.tool("go", "list", "-m", "-f", "{{.Dir}}", "golang.org/x/sys")
		t.check(err)
		t.check(os.CopyFS(dir, os.DirFS(module)))
	}), "")
	// A flag that changes makes Go compile the module's own packages again.
	const clean, incremental = `go build -gcflags="-D=$RANDOM$RANDOM" ./...; go test -count=1 -vet=off ./cpu`, "go build ./..."
	warm := t.bash(fmt.Sprintf("for dir in /workspace %s; do cd $dir; %s; %s; done", plainFolder, clean, incremental), "ok ")
	p.run(warm)
	p.compare(comparison{"a clean Go build and test", 1.15, "", clean, ""}, t.repeats(3), 0)
	p.compare(comparison{"an incremental Go build", 1.3, `echo "// $RANDOM$RANDOM" >>cpu/cpu.go`, incremental, ""}, t.repeats(5), 0)
}
