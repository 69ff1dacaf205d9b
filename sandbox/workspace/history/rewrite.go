package history

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// rewrite replaces the store. The log's rename is the one moment at which that happens.
func (s *store) rewrite(rest remainder) (err error) {
	next := &store{dir: s.dir, header: header{version, s.header.Pack + 1, rest.root, rest.last}, index: map[string]int64{}}
	defer next.closeFiles()
	defer s.sweep()
	const flags = os.O_RDWR | os.O_CREATE | os.O_TRUNC
	if next.log, err = os.OpenFile(s.path(logFile+".new"), flags, 0o600); err != nil {
		return err
	}
	if next.pack, err = os.OpenFile(s.packPath(next.header.Pack), flags, 0o600); err != nil {
		return err
	}
	next.unwritten = next.header.line()
	copied := map[chunk]int64{} // not by its sum alone, since one copy may be damaged
	carry := func(state State) State {
		state.Data = slices.Clone(state.Data)
		for i, c := range state.Data {
			if _, done := copied[c]; !done && err == nil {
				var moved chunk
				data := make([]byte, max(state.chunkLength(i), 0))
				if _, err = s.pack.ReadAt(data, c.At); err == nil || errors.Is(err, io.EOF) { // a restore finds what is damaged
					moved, err = next.add(c.Sum, data)
				}
				copied[c] = moved.At
			}
			state.Data[i].At = copied[c]
		}
		return state
	}
	at := rest.root
	for _, e := range rest.events {
		step := rest.steps[e.To]
		switch {
		case e.step != nil && step != nil:
			next.writeStep(step, carry)
		case step != nil || e.To == rest.root:
			if e.step != nil {
				e.From = e.To
			}
			next.unwritten = appendLine(next.unwritten, lineMove, "-", e.move)
		case at != lost:
			next.unwritten = appendLine(next.unwritten, lineMove, "-", move{From: lost, To: lost, Time: e.Time, Mark: e.Mark})
		}
		if at = e.To; step == nil && at != rest.root {
			at = lost
		}
	}
	if err := cmp.Or(err, next.flush(), next.pack.Sync(), next.log.Sync()); err != nil {
		return err
	}
	if err := os.Rename(next.log.Name(), s.path(logFile)); err != nil {
		return err
	}
	if err := s.open(); err != nil {
		s.closeFiles()
		return err
	}
	s.index = next.index
	return nil
}

func (s *store) writeStep(step *Step, carry func(State) State) {
	s.unwritten = appendLine(s.unwritten, lineStep, step.id, stepLine{step.Call, step.Number, step.Parent, step.Also, step.Torn})
	paths := slices.Sorted(maps.Keys(step.changes))
	for _, path := range paths {
		c := step.changes[path]
		s.unwritten = appendLine(s.unwritten, lineBefore, step.id, entry{quoted(path), carry(c.Before), c.Guards, c.unsure, c.Mixed})
	}
	for _, path := range paths {
		if c := step.changes[path]; c.unsure == 0 {
			s.unwritten = appendLine(s.unwritten, lineAfter, step.id, entry{Path: quoted(path), State: carry(c.After)})
		}
	}
}

// sweep removes what a pruning has replaced, or did not finish.
func (s *store) sweep() {
	if s.log == nil {
		return // it is not known which pack counts
	}
	files, _ := os.ReadDir(s.dir)
	for _, file := range files {
		isPack, _ := filepath.Match(packPrefix+"*", file.Name())
		if name := s.path(file.Name()); isPack && name != s.packPath(s.header.Pack) || file.Name() == logFile+".new" {
			_ = os.Remove(name) // the next pruning tries again
		}
	}
}
