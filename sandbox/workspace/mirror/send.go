package mirror

import (
	"errors"
	"fmt"
	"io"

	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

// send carries out the steps, and records those that the guest has done.
func (p *push) send() error {
	if len(p.steps) == 0 {
		return nil
	}
	answers := make([]wire.CopyMessage, len(p.steps))
	err := p.peer.exchange(func() {
		for i := range p.steps {
			p.sendStep(&p.steps[i])
		}
	}, func() (err error) {
		for i := 0; i < len(answers) && err == nil; i++ {
			answers[i], err = p.peer.end()
		}
		return err
	})
	if err != nil {
		return err
	}
	seeded := true
	for i, s := range p.steps {
		name, answer := s.request.Path, answers[i]
		switch removal := s.request.Op == wire.CopyRemove || s.request.Op == wire.CopyPurge; {
		case s.seed && (answer.Failure == 0 || answer.Failure == wire.CopyStale):
		case answer.Failure == 0 && removal:
			p.ledger.drop(name)
		case answer.Failure == 0 && answer.Stat.Kind() == s.request.Stat.Kind():
			s.next.copy = answer.Stat
			p.ledger.set(name, s.next)
		case answer.Failure == 0 || answer.Failure == wire.CopyStale:
			// One side has moved on. The next round pulls that first, and sees any conflict.
			p.suspect(name, true)
			p.unlanded, p.again = append(p.unlanded, name), true
		case s.request.Op == wire.CopyPurge && s.request.Flag:
			return fmt.Errorf("take the hidden %s out of the sandbox: %w", name, answer.Failure)
		default:
			seeded = seeded && !s.seed
			if p.notCopied(s.tree, name, answer.Failure); answer.Failure != wire.CopyTooLarge {
				p.suspect(name, true)
			}
		}
	}
	for _, name := range p.seeded {
		if t := p.treeOf(name); seeded {
			t.empty(t.rel(name))
		}
	}
	return nil
}

func (p *push) sendStep(s *step) {
	if s.request.Op != wire.CopyPut || s.request.Stat.IsDir() {
		p.peer.Send(s.request)
		return
	}
	data, err := s.tree.open(s.tree.rel(s.request.Path), s.request.Stat)
	if unreadable(err) {
		// The sandbox can read no more than the user.
		s.request.Op, s.request.Stat, s.request.Flag, s.next = wire.CopySeal, placeholder(s.request.Stat), false, node{sealed: true}
		p.peer.Send(s.request)
		return
	}
	p.peer.Send(s.request)
	if err != nil {
		p.peer.SendContent(workspace.LastLook(func() error { return errors.Join(err, wire.ErrCopyAborted) }))
		return
	}
	defer data.Close()
	sums := newSummer(s.request.Path)
	p.peer.SendContent(io.TeeReader(data, sums))
	sums.fill(&s.next)
}

func (m *Mirror) notCopied(t *tree, name string, why error) {
	m.journal.Notice(fmt.Sprintf("The sandbox's copy of %s is missing or out of date: %v.", t.view.Name(t.rel(name)), why))
}
