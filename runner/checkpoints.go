package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"pier/internal/phrase"
	"pier/runner/checkpoint"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// maxTitle bounds the text by which a checkpoint is listed.
const maxTitle = 80

// A Place is where in a conversation a call is made.
type Place struct {
	Entry string // the session's last
	history.Mark
	// Prompt names the prompt that the call serves, and Text is that prompt. With none, the call is undone by itself.
	Prompt, Text string
}

// checkpoints is what a run keeps of its own.
type checkpoints struct {
	mu     sync.Mutex
	locate func() Place
	last   history.Call
	unpin  func() // set once the run has changed something
}

// Locate has each later call's checkpoint filed under the place that locate gives.
func (r *Runner) Locate(locate func() Place) {
	r.checkpoints.mu.Lock()
	defer r.checkpoints.mu.Unlock()
	r.checkpoints.locate = locate
}

func (c *checkpoints) place() Place {
	c.mu.Lock()
	locate := c.locate
	c.mu.Unlock()
	if locate == nil {
		return Place{}
	}
	return locate()
}

// checkpointed returns the context in which a call begins.
func (r *Runner) checkpointed(ctx context.Context, p *passage, rules *rules) context.Context {
	c := &r.checkpoints
	place := c.place()
	call := history.Call{
		Run: r.id, Entry: place.Entry, Prompt: place.Prompt, Title: r.title(place.Text), What: r.title(strings.Replace(p.subject(), p.Tool+" "+workspace.ProjectMount+"/", p.Tool+" ", 1)),
		Time: p.record.Time.UnixMilli(), Limit: rules.Limits.Checkpoints, Mark: place.Mark,
	}
	if p.Path != "" {
		call.Reads = slices.Contains([]string{"read", "ls", "find", "grep"}, p.Tool)
		if inside, ok := strings.CutPrefix(p.Path, workspace.ProjectMount+"/"); ok && !call.Reads {
			call.Path = r.Mask(inside)
		}
	}
	if call.Prompt == "" {
		call.Prompt, call.Title, call.What = newID(), call.What, ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = call
	return history.WithCall(ctx, call)
}

func (r *Runner) title(text string) string {
	// A secret is masked before it can be cut in two. None is longer than this.
	const maxMasked = 16 << 10
	line, _, _ := strings.Cut(strings.TrimSpace(r.Mask(text[:min(len(text), maxMasked)])), "\n")
	return phrase.Clip(line, maxTitle)
}

// keepCheckpoints follows a call. It does nothing for one that changed nothing, and nothing more once the run is pinned.
func (r *Runner) keepCheckpoints(files workspace.Report, err error) {
	c, lost := &r.checkpoints, errors.Is(err, wire.ErrLost)
	if len(files.Changed) == 0 && !lost {
		return
	}
	var failure error
	if lost {
		// The keeper may have died before it could note what the call left.
		failure = r.Checkpoints(func(all *checkpoint.Checkpoints) error {
			steps := slices.DeleteFunc(all.Steps(), func(step *history.Step) bool { return step.Run != r.id })
			return all.Mend(steps[max(len(steps)-1, 0):]...)
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unpin == nil {
		unpin, err := history.Pin(r.tree.CheckpointFolder(r.config.Home), r.id)
		if c.unpin, failure = unpin, cmp.Or(failure, err); err != nil {
			c.unpin = func() {}
		}
	}
	if failure != nil {
		r.notice("checkpoints: " + failure.Error())
	}
}

// withLastCall has what the user approves through a view undone with the prompt that asked for it.
func (c *checkpoints) withLastCall(view *workspace.View) {
	mark := c.place().Mark
	c.mu.Lock()
	defer c.mu.Unlock()
	if call := c.last; call.Run != "" {
		call.What, call.Time, call.Mark, call.Entry, call.Path = "changes that you applied", time.Now().UnixMilli(), mark, "", ""
		view.Recorder().Begin(call)
	}
}

func (c *checkpoints) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unpin != nil {
		c.unpin()
	}
}

// Checkpoints lends out the project's checkpoints. The sandbox's changes wait until use returns.
func (r *Runner) Checkpoints(use func(*checkpoint.Checkpoints) error) error {
	view, err := r.openView(r.Policy())
	if err != nil {
		return err
	}
	defer view.Close()
	return checkpoint.With(view, use)
}

// View opens the project, or the review that config names by its id, under the policy, for a command that needs no sandbox.
func View(config Config) (*workspace.View, error) {
	r, err := newRunner(config)
	if err != nil {
		return nil, err
	}
	if id := config.Review.ID; id != "" {
		found, err := r.reviews().Find(id)
		if err != nil {
			return nil, err
		}
		r.tree = found.Tree()
	}
	return r.openView(r.policies.loaded.Load().Policy)
}
