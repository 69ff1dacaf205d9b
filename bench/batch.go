package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"pier/internal/scripted"
)

func batch(t *trial) {
	for _, size := range []struct{ tasks, files int }{{1, 100}, {50, 100}, {1, 5000}, {5, 5000}}[:t.repeats(4)] {
		t.batchOf(size.tasks, t.size(size.files))
	}
}

// batchOf runs tasks of ten calls, all at once, and looks at pier when each has made its last.
func (t *trial) batchOf(tasks, files int) {
	p, calls := t.newPlace(""), t.repeats(10)
	for i := range files {
		t.write(fmt.Sprintf("%s/d%d/f%d", p.project, i/50, i), strings.Repeat(fmt.Sprintln("line of file", i), 100))
	}
	list := "tasks:\n"
	for i := range tasks {
		list += fmt.Sprintf("- {name: t%d, prompt: go}\n", i)
	}
	t.write(p.root+"/tasks.yaml", list)

	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	var finished atomic.Int32
	allFinished, measured := make(chan struct{}), make(chan struct{})
	// The tasks' requests come in any order, so this model has to read them.
	model := scripted.New(slices.Repeat([]scripted.Step{{Func: func(request scripted.Request) scripted.Step {
		if len(request.Results()) < calls {
			return scripted.Bash("echo more >>d0/f0; cat d0/f1")
		}
		if int(finished.Add(1)) == tasks {
			close(allFinished)
		}
		<-measured
		return scripted.Text("done")
	}}}, tasks*(calls+1))...)
	defer model.Close()
	p.setModel(model.URL)

	var output strings.Builder
	cmd := p.commandIn(ctx, t.pier(), "batch", p.root+"/tasks.yaml", "--out", p.root+"/out", "--parallel", fmt.Sprint(tasks))
	cmd.Stdout, cmd.Stderr = &output, &output
	label, began := fmt.Sprintf("a batch of %d, in %s files: ", tasks, count(files)), time.Now()
	t.check(cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	var err error
	select {
	case err = <-ended:
		close(measured)
	case <-allFinished:
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
		t.record(label+"peak memory, MB", goal{}, peakMB(cmd.Process.Pid))
		t.record(label+"descriptors", goal{}, float64(len(descriptors)))
		if sandboxes := p.sandboxMB(); sandboxes > 0 {
			t.record(label+"each guest and filter, MB", goal{}, sandboxes/float64(tasks))
		}
		close(measured)
		err = <-ended
	}
	if err != nil {
		t.failf("%w: %s", err, tail(output.String()))
	}
	t.time(label+"the whole", goal{}, time.Since(began))
	for i := range tasks {
		patch, err := os.ReadFile(fmt.Sprintf("%s/out/t%d/changes.patch", p.root, i))
		if t.check(err); strings.Count(string(patch), "\n+more") != calls {
			t.failf("a task left this patch: %s", patch)
		}
	}
}
