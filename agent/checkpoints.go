package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"pier/agent/llm"
	"pier/agent/session"
	"pier/internal/patch"
	"pier/runner"
	"pier/runner/checkpoint"
	"pier/sandbox/workspace/history"
)

// locator returns what tells the runner where in the conversation a call is made.
func (s *Session) locator() func() runner.Place {
	var mu sync.Mutex
	var last runner.Place
	return func() runner.Place {
		tree := s.Tree()
		here := runner.Place{Entry: tree.Leaf(), Mark: markOf(tree)}
		if s.Activity() != Running {
			return here
		}
		mu.Lock()
		defer mu.Unlock()
		// Only the entries since the last call are looked at, so a long run does not slow down.
		for id := here.Entry; id != "" && here.Prompt == ""; {
			entry, err := tree.Entry(id)
			switch {
			case err != nil:
				return here
			case id == last.Entry && last.Prompt != "":
				here.Prompt, here.Text = last.Prompt, last.Text
			case entry.Message != nil && entry.Message.Role == llm.RoleUser:
				here.Prompt, here.Text = id, entry.Message.Text()
			}
			id = entry.ParentID
		}
		last = here
		return here
	}
}

func markOf(tree *session.Tree) history.Mark {
	return history.Mark{Session: tree.Header().ID, Newest: tree.Newest()}
}

// Checkpoints lists the project's, of all sessions, oldest first.
func (s *Session) Checkpoints() (list []checkpoint.Checkpoint, err error) {
	err = s.runner.Checkpoints(func(c *checkpoint.Checkpoints) error {
		list, err = c.List()
		return err
	})
	return list, err
}

// Diff writes a unified diff between two checkpoints, or from one to [checkpoint.Now]. It returns a line for each file that it leaves out.
func (s *Session) Diff(w io.Writer, from, to int) (omitted []string, err error) {
	err = s.runner.Checkpoints(func(c *checkpoint.Checkpoints) error {
		omitted, err = c.Diff(w, patch.Printer{}, from, to)
		return err
	})
	return omitted, err
}

// Undo takes back what this session's last prompt or command did to the project's files, and tells the model so.
// If the user has changed one of them since, or another run may have, it changes nothing and returns [checkpoint.Conflicts].
// With force it saves the user's versions as a checkpoint, and goes on.
func (s *Session) Undo(force bool) (checkpoint.Result, error) {
	tree := s.Tree()
	mine := func(call history.Call) bool {
		_, err := tree.Place(cmp.Or(call.Entry, call.Newest))
		return err == nil || call.Run == s.runner.ID()
	}
	return s.restore("The user undid changes to the project's files.", func(c *checkpoint.Checkpoints) (checkpoint.Result, error) { return c.Undo(mine, force) })
}

// Redo takes back the latest Undo or Restore in the project, and tells the model so.
func (s *Session) Redo(force bool) (checkpoint.Result, error) {
	return s.restore("The user took back a restore of the project's files.", func(c *checkpoint.Checkpoints) (checkpoint.Result, error) { return c.Redo(force) })
}

// Restore brings the files to a checkpoint, on any branch. It is meant to go with a move in the conversation, so the model is not told.
func (s *Session) Restore(number int, force bool) (checkpoint.Result, error) {
	return s.restore("", func(c *checkpoint.Checkpoints) (checkpoint.Result, error) { return c.Go(number, force) })
}

func (s *Session) restore(news string, move func(*checkpoint.Checkpoints) (checkpoint.Result, error)) (result checkpoint.Result, err error) {
	work, err := s.begin(context.Background(), Switching)
	if err != nil {
		return result, err
	}
	defer s.finish(work, nil, false)
	err = s.runner.Checkpoints(func(c *checkpoint.Checkpoints) error {
		c.By = markOf(s.Tree())
		result, err = move(c)
		return err
	})
	// A hidden file's name is not the model's to know.
	shown := slices.DeleteFunc(slices.Clone(result.Changes), func(c history.Change) bool { return c.Secret })
	if news == "" || len(shown) == 0 {
		return result, err
	}
	text := s.runner.Mask(news + " That has " + checkpoint.Brief(shown) + ". Read a file again before you rely on it.")
	note := &llm.Message{Role: llm.RoleCustom, CustomType: "Files", Content: []llm.Block{llm.Text(text)}, Timestamp: time.Now().UnixMilli()}
	failure := closeOpenCalls(s.Tree())
	if failure == nil {
		_, failure = s.Tree().AddMessage(note)
	}
	return result, errors.Join(err, failure)
}

// CheckpointAt returns the checkpoint at which the files stood when an entry of the tree was made, and what a
// [Session.Restore] of it would change. For a message of the user's, that is before any of its calls.
func (s *Session) CheckpointAt(entryID string) (number int, changes []history.Change, err error) {
	tree := s.Tree()
	entry, err := tree.Entry(entryID)
	if err != nil {
		return 0, nil, err
	}
	made, err := time.Parse(time.RFC3339, entry.Timestamp)
	if err != nil {
		return 0, nil, err
	}
	place, _ := tree.Place(entryID) // it has just been found
	order := func(call history.Call) history.Order {
		newest, err := tree.Place(cmp.Or(call.Newest, call.Entry))
		_, noPrompt := tree.Place(call.Prompt)
		switch {
		case err != nil:
		case newest >= place:
			return history.Later
		// The session that this one was forked from may have gone on at any time, but for the calls of a prompt, which follow their entry at once.
		case call.Session == tree.Header().ID || noPrompt == nil && call.Newest != "" && call.Entry != "":
			return history.Earlier
		}
		return history.Unknown
	}
	err = s.runner.Checkpoints(func(c *checkpoint.Checkpoints) error {
		if number, err = c.At(made.UnixMilli(), order); err == nil {
			changes, err = c.Differences(c.Head(), number)
		}
		return err
	})
	return number, changes, err
}
