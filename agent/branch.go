package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"pier/agent/export"
	"pier/agent/llm"
	"pier/agent/resource"
	"pier/agent/session"
	"pier/internal/hostcmd"
)

// Tree returns the stored conversation, with its branches, labels and statistics.
func (s *Session) Tree() *session.Tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree
}

// SetName gives the session a name to be listed by.
func (s *Session) SetName(name string) error {
	tree := s.Tree()
	if err := tree.SetName(name); err != nil {
		return err
	}
	s.extensions.post(event{"type": "session_info_changed", "name": tree.Name()})
	s.events.post(NameChanged{tree.Name()})
	return nil
}

// Export writes the conversation as an HTML page at path, or in the working directory if that is empty, and returns where.
func (s *Session) Export(path string) (string, error) {
	if path != "" {
		path = resource.Abs(s.cwd, path)
	}
	return export.File(s.Tree(), s.home, s.cwd, path)
}

// ExportEntries writes the conversation as a new session file, and returns where. It replaces nothing.
func (s *Session) ExportEntries(path string) (string, error) {
	path = resource.Abs(s.cwd, path)
	return path, export.Entries(s.Tree(), s.home, s.cwd, path)
}

// Share uploads the page that Export writes as a secret gist, and returns its address.
// It asks nothing: put [export.ShareQuestion] to the user first.
func (s *Session) Share(ctx context.Context) (string, error) {
	return export.Share(ctx, s.Tree(), s.home, hostcmd.Host{Project: s.files.Root})
}

// Reset starts a new, empty conversation. Parent, which may be empty, is recorded as the file that it came from.
func (s *Session) Reset(parent string) error { return s.reset(parent, func() error { return nil }) }

func (s *Session) reset(parent string, fill func() error) error {
	return s.extensions.replaceSession(event{"type": "session_before_switch", "reason": "new"}, "new", func() error {
		if err := s.swapTree(func(*session.Tree) (*session.Tree, error) { return s.store.New("", parent), nil }); err != nil {
			return err
		}
		return fill()
	})
}

// Switch continues the conversation stored at path, in this session's project.
func (s *Session) Switch(path string) error {
	path = resource.Abs(s.cwd, path)
	return s.replaceTree(func(old *session.Tree) (*session.Tree, error) {
		info, err := session.Stat(path)
		switch {
		case err != nil:
			return nil, err
		case path == old.Path():
			return old, nil
		case info.Cwd != s.cwd:
			s.notice(fmt.Sprintf("the session was made in %s; it continues in %s", info.Cwd, s.cwd))
		}
		return s.store.Open(path)
	})
}

// Clone continues in a new session that holds a copy of the present branch.
func (s *Session) Clone() error { return s.cloneAt(s.Tree().Leaf()) }

func (s *Session) cloneAt(entryID string) error {
	return s.forkTree(entryID, "at", func(old *session.Tree) (*session.Tree, error) { return s.store.Extract(old, entryID) })
}

// Fork continues in a new session that ends just before a message of the user's, and returns that message's text.
func (s *Session) Fork(entryID string) (text string, err error) {
	err = s.forkTree(entryID, "before", func(old *session.Tree) (*session.Tree, error) {
		entry, err := old.Entry(entryID)
		if err != nil {
			return nil, err
		}
		if entry.Message == nil || entry.Message.Role != llm.RoleUser {
			return nil, fmt.Errorf("entry %s is not a message from the user", entryID)
		}
		text = entry.Message.Text()
		return s.store.Extract(old, entry.ParentID)
	})
	return text, err
}

func (s *Session) forkTree(entryID, position string, open func(old *session.Tree) (*session.Tree, error)) error {
	before := event{"type": "session_before_fork", "entryId": entryID, "position": position}
	return s.extensions.replaceSession(before, "fork", func() error { return s.swapTree(open) })
}

func (s *Session) replaceTree(open func(old *session.Tree) (*session.Tree, error)) error {
	return s.extensions.replaceSession(event{"type": "session_before_switch", "reason": "resume"}, "resume", func() error { return s.swapTree(open) })
}

func (s *Session) swapTree(open func(old *session.Tree) (*session.Tree, error)) error {
	work, err := s.begin(context.Background(), Switching)
	if err != nil {
		return err
	}
	defer s.finish(work, nil, false)
	old := s.Tree()
	tree, err := open(old)
	if err != nil || tree == old {
		return err
	}
	if err := s.runner.SetSession(tree.Header().ID); err != nil {
		return errors.Join(err, tree.Close())
	}
	s.mu.Lock()
	s.tree, s.steering.waiting, s.followUps.waiting = tree, nil, nil
	s.mu.Unlock()
	return errors.Join(old.Close(), s.openingModel())
}

// Navigation says what to keep of the branch that [Session.Navigate] leaves.
type Navigation struct {
	Summarise bool
	Focus     string
}

// Navigate moves to another entry of the tree, so that the next prompt starts a branch there. For a message of the
// user's it moves to just before it, and returns its text to be edited. The project's files stay as they are; see [Session.CheckpointAt].
func (s *Session) Navigate(ctx context.Context, entryID string, n Navigation) (text string, err error) {
	work, err := s.begin(ctx, Compacting)
	if err != nil {
		return "", err
	}
	tree := s.Tree()
	from, asked := tree.Leaf(), entryID
	defer func() {
		if s.finish(work, nil, false); err == nil {
			s.extensions.ask(ctx, event{"type": "session_tree", "oldLeafId": from, "newLeafId": tree.Leaf()}, nil)
		}
	}()
	target, err := tree.Entry(entryID)
	if err != nil {
		return "", err
	}
	if target.Message != nil && target.Message.Role == llm.RoleUser {
		text, entryID = target.Message.Text(), target.ParentID
	}

	var left []*session.Entry
	var messages []*llm.Message
	for _, e := range tree.Beyond(from, entryID) {
		if e.Message != nil {
			left, messages = append(left, e), append(messages, e.Message)
		}
	}
	written, err := s.extensions.beforeTree(work.ctx, asked, from, left, n)
	if err != nil {
		return "", err
	}
	if !n.Summarise || !slices.ContainsFunc(messages, func(m *llm.Message) bool { return m.Role != llm.RoleSystem }) {
		return text, tree.Move(entryID)
	}
	var summary session.Summary
	if written != nil {
		summary = *written
	} else if summary, err = s.summariser(SummaryRetryStart{Source: "branchSummary"}, n.Focus).Summarise(work.ctx, messages, left); err != nil {
		return "", fmt.Errorf("cannot summarise the branch: %w", err)
	}
	if err := errors.Join(tree.Move(entryID), closeOpenCalls(tree)); err != nil {
		return "", err
	}
	return text, tree.AddBranchSummary(from, summary)
}
