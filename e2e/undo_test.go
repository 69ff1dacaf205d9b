package e2e

import (
	"fmt"
	"testing"

	"pier/internal/scripted"
)

func TestUndoAfterAKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, "a", "old")
	for _, victim := range []string{"keeper", "pier"} {
		p := w.puppet(t, nil)
		p.bash(`echo finished >done`)
		p.start(`echo half >a; touch started; sleep 1000`)
		w.awaitOnHost(t, "started")
		if victim == "keeper" {
			_, keeper := w.containerNames(t)
			w.run(t, "docker", "kill", keeper)
			p.result().has("the sandbox ended during this call")
		}
		p.kill()
		w.run(t, "pier", "sandbox", "stop")
		told{t, w.run(t, "pier", "undo")}.has("changed a", "deleted done", "deleted started")
		w.onHost(t, "a").has("old")
	}
}

func TestTerminalUndo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, "f", "zero")
	w.put(t, w.PierHome+"/settings.json", `{"branchSummary": {"skipPrompt": true}}`)
	model := w.serveModel(t, scripted.Bash("echo one >f"), scripted.Text("Apples."), scripted.Bash("echo two >f"), scripted.Text("Bananas."))
	p := w.interactive(t, "pier apple banana")
	p.settles("Apples.", "Bananas.")
	restored := func(checkpoint int, text string) {
		t.Helper()
		p.settles(fmt.Sprintf("at checkpoint %d (changed f)", checkpoint))
		w.onHost(t, "f").has(text)
	}
	accept := func(question string) {
		t.Helper()
		p.sees(question)
		p.press("Down", "Enter")
	}
	const offer = "Bring the files to that point too?"

	w.put(t, "f", "mine")
	p.say("/undo")
	p.sees("f: it has been changed since")
	accept("Restore them all the same?")
	p.settles(`undid "banana"`)
	w.onHost(t, "f").has("one")
	model.Add(scripted.Step{Expect: []string{"The user undid", "changed f", "cherry"}, Text: "Cherries."})
	p.say("cherry")
	p.settles("Cherries.")
	p.say("/redo")
	restored(3, "mine")

	t.Log("the tree, across branches")
	p.say("/tree")
	p.sees("Tree (default)")
	p.write("you: apple")
	p.sees("1/1")
	p.press("Enter")
	p.sees(offer, "Yes: changed f")
	accept(offer)
	p.sees("it has been changed since")
	accept("Restore them all the same?")
	restored(0, "zero")
	p.press("C-u")
	p.say("/tree")
	p.sees("Tree (default)")
	p.write("model: Bananas")
	p.sees("1/1")
	p.press("Enter")
	p.sees(offer)
	p.press("Enter") // the files stay

	t.Log("a clone and a fork")
	p.loses(offer)
	p.say("/clone")
	accept(offer)
	restored(2, "two")
	p.say("/fork")
	p.sees("Fork from before")
	p.press("Enter")
	accept(offer)
	restored(1, "one")
}

func TestUndoAfterAPowerCut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, "kept", "old")
	w.inSandbox(t, 0, "echo new >kept; echo >made")
	w.run(t, "find", w.PierHome, "-path", "*/checkpoints/log", "-exec", "sed", "-i", `/^b .*"kept"/s/./\x00/g`, "{}", "+")
	w.pier(t, 1, "undo").has("nothing was changed", "power cut", "--force")
	w.pier(t, 1, "undo", "--force").has("kept was not restored")
	w.wantFiles(t, map[string]string{"kept": "new\n", "made": "absent"})
}

// The filter keeps a busy file open, and the run's last report is taken while the server still writes.
func TestUndoBesideAServerThatNeverPauses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put(t, "a", "old")
	p := w.puppet(t, nil)
	p.bash(`echo new >a; (while :; do echo tick >>server.log; done) >/dev/null 2>&1 &`)
	w.awaitOnHost(t, "server.log")
	for range 3 {
		w.pier(t, 0, "checkpoints")
		w.pier(t, 0, "diff")
	}
	w.pier(t, 0, "undo").has("changed a", "deleted server.log")
	w.onHost(t, "a").has("old")

	p.bash(`echo newer >a`)
	p.finish("done")
	w.pier(t, 0, "undo").has("changed a")
	w.onHost(t, "a").has("old")
}
