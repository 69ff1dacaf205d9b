package batch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"pier/agent"
	"pier/agent/budget"
	"pier/agent/llm"
	"pier/agent/report"
	"pier/internal/hostpath"
	"pier/runner"
	"pier/runner/review"
	"pier/sandbox/workspace"
)

const (
	goOn = "You were interrupted. Your files are as you left them. Go on with the task from where you stopped."
	// tidyWait bounds the removal of a sandbox, which is wanted after an interrupt too.
	tidyWait = 30 * time.Second
)

// A job is one run's work on a task.
type job struct {
	*batch
	Task
	dir    string
	budget *budget.Budget
	review runner.Review

	status Event
	err    error
}

func (b *batch) newJob(task Task) (*job, error) {
	j := &job{batch: b, Task: task, dir: b.dirOf(task), budget: b.total.Within(task.Limits), status: Event{Task: task.Name, State: Waiting}}
	j.review.Task = j.path()
	if err := j.checkFolder(); err != nil {
		return nil, err
	}
	r, err := report.Read(j.path(reportFile))
	if _, missing := os.Stat(j.path(patchFile)); err == nil && missing == nil && r.Outcome == report.Done {
		j.status = Event{Task: task.Name, State: Done, Earlier: true, Files: len(r.Changed), Spent: r.Spent}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return j, j.resumeBudget(r.Spent)
}

// Write passes on what the session would tell the user.
func (j *job) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		j.emit(Event{Task: j.Name, Notice: strings.TrimPrefix(strings.TrimSpace(line), "pier: ")})
	}
	return len(text), nil
}

func (j *job) announce(state State, activity string) {
	j.emit(Event{Task: j.Name, State: state, Activity: activity, Spent: j.budget.Spent()})
}

func (j *job) run(ctx context.Context) {
	if j.status.State != Done {
		// A task that could ask nothing of the model needs no sandbox.
		if j.err = cmp.Or(ctx.Err(), j.budget.Err()); j.err != nil {
			if j.status.Spent = j.budget.Spent(); j.status.Turns > 0 && ctx.Err() == nil {
				j.status.State, j.status.Error = State(report.OutOfBudget), j.err.Error()+", counting earlier runs"
				j.emit(j.status)
			}
			return
		}
		j.announce(Starting, "")
		r, err := j.work(ctx)
		if j.err = j.leaveResults(&r, err); j.err != nil && ctx.Err() != nil {
			j.err = ctx.Err()
		}
		j.status = Event{Task: j.Name, State: State(r.Outcome), Error: r.Error, Files: len(r.Changed), Spent: r.Spent}
		defer j.emit(j.status)
	}
	// Also after an earlier run, which may have been killed just here.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyWait)
	defer cancel()
	if r, err := j.findReview(); err == nil && j.status.State != Done {
		r.RemoveSandbox(ctx)
	} else if err == nil {
		if err := r.Remove(ctx); err != nil {
			j.emit(Event{Task: j.Name, Notice: err.Error()})
		}
	}
}

// findReview needs no policy, and so gives one that cannot be compared.
func (j *job) findReview() (*review.Review, error) {
	project, err := workspace.Find(j.dir, j.home)
	if err != nil {
		return nil, err
	}
	store := review.Store{Home: j.home, Project: project, Task: j.review.Task}
	return store.Find(store.TaskID())
}

// prepare leaves the task either a session and the copy that goes with it, or no session and its starting point.
func (j *job) prepare(ctx context.Context) error {
	if err := j.startFolder(); err != nil {
		return err
	}
	if j.fetched() {
		once, _ := j.fetches.LoadOrStore(j.dir, sync.OnceValue(func() error { return j.fetch(ctx, j.Task, j) }))
		if err := once.(func() error)(); err != nil {
			return err
		}
	}
	project, err := workspace.Find(j.dir, j.home)
	if err != nil {
		return setUpError{err}
	}
	if out, inside := hostpath.Within(project.Root, j.Out); inside {
		j.review.LeaveOut = j.resultsAt(out)
	}
	r, noCopy := j.findReview()
	_, noSession := os.Stat(j.path(sessionFile))
	switch {
	case noCopy == nil && noSession == nil:
		return nil
	case noCopy == nil:
		err = r.Remove(ctx)
	case !errors.Is(noCopy, fs.ErrNotExist):
		err = noCopy
	case noSession == nil:
		j.emit(Event{Task: j.Name, Notice: "its copy is not under this PIER_HOME, so it starts again"})
		err = j.setAside()
	}
	if err == nil && j.Ref != "" && !j.fetched() {
		err = j.goToRef(ctx)
	}
	return err
}

// resultsAt lists the results, for a project that has them in its folder out. Its tasks share the one list.
func (b *batch) resultsAt(out string) map[string]bool {
	list, _ := b.results.LoadOrStore(out, sync.OnceValue(func() map[string]bool {
		paths := map[string]bool{out: true, workspace.Join(out, lockFile): true}
		for _, task := range b.Tasks {
			paths[workspace.Join(out, task.Name)] = true
		}
		return paths
	}))
	return list.(func() map[string]bool)()
}

func (j *job) sessionConfig() agent.Config {
	c := j.Session
	c.Dir, c.Asker, c.Stderr = j.dir, nil, j
	c.Storage = agent.Storage{Open: j.path(sessionFile), AuditLog: j.path(auditFile)}
	c.Sandbox.ReviewOf, c.Resources.AskTrust = j.review, nil
	if j.Model != "" && j.Model != c.Model {
		// The key is for the batch's model, and must not reach another provider.
		c.Model, c.Provider, c.APIKey = j.Model, "", ""
	}
	u := &c.Unattended
	u.Budget, u.Backoff, u.Until, u.Patient = j.budget, &j.backoff, cmp.Or(j.Until, u.Until), true
	return c
}

func (j *job) work(ctx context.Context) (result, error) {
	if err := j.prepare(ctx); err != nil {
		return result{}, err
	}
	c := j.sessionConfig()
	s, err := agent.New(c)
	if err != nil {
		return result{}, setUpError{err}
	}
	// Whatever an earlier run said is no longer how the task stands.
	if err := os.Remove(j.path(reportFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return result{}, errors.Join(err, s.Close())
	}
	j.announce(Running, "")
	spent := j.writeSpent()
	s.Subscribe(func(event agent.Event) {
		spent.update(false)
		if call, ok := event.(agent.ToolStart); ok {
			j.announce(Running, call.Name)
		}
	})
	var last *llm.Message
	if messages := s.Tree().Context().Messages; len(messages) > 0 {
		last = messages[len(messages)-1]
	}
	switch stats := s.Tree().Stats(); {
	case stats.UserMessages == 0:
		_, err = s.Prompt(ctx, j.Prompt)
	case last == nil || last.StopReason != llm.StopDone || c.Unattended.Until != "":
		_, err = s.Prompt(ctx, goOn)
	}
	r, err := s.Finish(err)
	err = cmp.Or(err, spent.close())
	if err == nil && r.Reply == "" && last != nil {
		r.Reply = last.Text()
	}
	return result{r, s.Review()}, err
}
