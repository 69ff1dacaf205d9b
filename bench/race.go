package main

import (
	"fmt"
	"strings"

	"pier/internal/scripted"
)

// smallSandbox is the goal for the guest and the filter in a small project.
func smallSandbox() goal { return goal{Under: 25} }

// oneCall is a turn whose result is not in its command, so that an echo of that cannot pass for it.
func (t *trial) oneCall() turn { return t.bash("echo $((6*7))", "42") }

// seen makes a place whose sandbox has been used.
func (t *trial) seen(project string) *place {
	p := t.newPlace(project)
	p.run(t.oneCall())
	return p
}

// counting makes turns that each print some lines, of numbers that begin near from.
func (t *trial) counting(turns, lines, from int) (calls []turn) {
	for i := range turns {
		first := from + i*from/100
		calls = append(calls, t.bash(fmt.Sprintf("seq %d %d", first, first+lines), fmt.Sprint(first+lines-1)))
	}
	return calls
}

func (t *trial) sums(turns int) (calls []turn) {
	for i := range turns {
		calls = append(calls, t.bash(fmt.Sprintf("echo $((%d+1))", i), fmt.Sprint(i+1)))
	}
	return calls
}

func start(t *trial) {
	p := t.seen("")
	for range t.repeats(3) {
		hello := p.run()
		t.time("first request", lead(4), hello.firstRequest())
		t.record("first request, bytes", lead(1), float64(hello.firstBytes))
		t.time("one-call run, seen project", lead(4), p.run(t.oneCall()).whole())
	}
}

func cold(t *trial) {
	// Docker's own start of a container is most of its time.
	aim := map[string]goal{"docker": lead(1), "containerd": lead(2), "embedded": lead(2)}[t.engine]
	for range t.repeats(3) {
		t.time("one-call run, new project", aim, t.newPlace("").run(t.oneCall()).whole())
	}
}

func bashTurns(t *trial) {
	turns := t.size(60)
	run := t.newPlace("").weigh(fmt.Sprint(turns, " turns"), smallSandbox(), script{calls: t.sums(turns)})
	t.time("bash turn", lead(4), run.gaps()...)
}

func fileTurns(t *trial) {
	var content strings.Builder
	for line := range 200 {
		fmt.Fprintf(&content, "this is line %d of the file\n", line)
	}
	var calls []turn
	for i := range t.size(15) {
		path := fmt.Sprintf("file%d.txt", i)
		calls = append(calls,
			call(path, "write", "path", path, "content", content.String()),
			call(path, "edit", "path", path, "edits", []map[string]string{{"oldText": "line 100 of", "newText": "the middle of"}}),
			call("this is the middle of the file", "read", "path", path))
	}
	for i, gap := range t.newPlace("").run(calls...).gaps() {
		t.time([]string{"write turn", "edit turn", "read turn"}[i%3], lead([]float64{3, 3, 4}[i%3]), gap)
	}
}

func longRun(t *trial) {
	turns := t.size(300)
	gaps := t.newPlace("").weigh(fmt.Sprint(turns, " turns of 4 kB"), smallSandbox(), script{calls: t.counting(turns, 600, 100_000)}).gaps()
	t.time(fmt.Sprint("turn ", turns), lead(3), gaps[max(0, turns-20):]...)
}

func resume(t *trial) {
	p, turns := t.newPlace(""), t.size(120)
	p.run(t.counting(turns, 1900, 1_000_000)...)
	for range t.repeats(3) {
		run := p.play(script{resume: true})
		if len(run.results) != turns {
			t.failf("the session came back with %d of %d results", len(run.results), turns)
		}
		t.time(fmt.Sprintf("resume %d long turns", turns), lead(5), run.firstRequest())
	}
}

func flood(t *trial) {
	megabytes := t.size(200)
	command := fmt.Sprintf("yes %s | head -c %d000000; echo; echo end-$((6*7))", strings.Repeat("x", 40), megabytes)
	label, p := fmt.Sprint(megabytes, " MB of output"), t.newPlace("")
	for range t.repeats(3) {
		run := p.weigh(label, smallSandbox(), script{calls: []turn{t.oneCall(), t.bash(command, "end-42")}})
		t.time(label, lead(2), run.gaps()[1])
	}
}

func stream(t *trial) {
	deltas := t.size(20_000)
	p := t.newPlace("")
	for range t.repeats(3) {
		run := p.play(script{last: turn{Step: scripted.Step{Text: strings.Repeat("word ", deltas), Chunk: 5}}})
		t.time(count(deltas)+" streamed deltas", lead(3), run.ended.Sub(run.answered[0]))
	}
}
