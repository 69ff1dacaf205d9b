package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"pier/sandbox/keeper/control"
)

// A seat is a run's place in a container that has no keeper: a file with the run's terms, locked while the run lives.
// Who shares with whom decides who sees which files, so the guest has no say in it. All but leave need the project's lock.
type seat struct {
	instance instance
	file     *os.File
	terms    seatTerms
	claimed  bool
}

type seatTerms struct{ shareKey, rules [sha256.Size]byte }

func digestTerms(terms control.Terms) seatTerms {
	return seatTerms{sha256.Sum256([]byte(terms.ShareKey)), sha256.Sum256(terms.Rules)}
}

func (in instance) seatsDir() string { return filepath.Join(in.dir(), "seats") }

// seated returns the terms of the runs in the container, but for the one whose file is at except.
func (in instance) seated(except string) (found []seatTerms, err error) {
	entries, err := os.ReadDir(in.seatsDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name := filepath.Join(in.seatsDir(), entry.Name())
		if name == except {
			continue
		}
		terms, live, readErr := readSeat(name)
		if err = errors.Join(err, readErr); live {
			found = append(found, terms)
		}
	}
	return found, err
}

func readSeat(name string) (terms seatTerms, live bool, err error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return terms, false, nil
	} else if err != nil {
		return terms, false, err
	}
	defer file.Close()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = os.Remove(name) // its run was killed, or is leaving
		return terms, false, nil
	}
	if _, err = io.ReadFull(file, terms.shareKey[:]); err == nil {
		_, err = io.ReadFull(file, terms.rules[:])
	}
	return terms, true, err
}

// takeSeat fails with [ErrShared] if a run is in the container on other terms.
func (in instance) takeSeat(terms control.Terms) (_ *seat, alone bool, err error) {
	s := &seat{instance: in, terms: digestTerms(terms)}
	others, err := in.seated("")
	if err != nil {
		return nil, false, err
	}
	for _, other := range others {
		if other != s.terms {
			return nil, false, ErrShared
		}
	}
	if err := os.MkdirAll(in.seatsDir(), 0o700); err != nil {
		return nil, false, err
	}
	if err := in.setShared(len(others) > 0); err != nil {
		return nil, false, err
	}
	if s.file, err = os.Create(filepath.Join(in.seatsDir(), rand.Text())); err != nil {
		return nil, false, err
	}
	if err := errors.Join(unix.Flock(int(s.file.Fd()), unix.LOCK_EX|unix.LOCK_NB), s.write()); err != nil {
		s.leave()
		return nil, false, err
	}
	return s, len(others) == 0, nil
}

func (s *seat) write() error {
	terms := s.terms
	if s.claimed {
		terms = seatTerms{} // no run has these
	}
	_, err := s.file.WriteAt(append(terms.shareKey[:], terms.rules[:]...), 0)
	return err
}

func (s *seat) mustBeAlone() error {
	others, err := s.instance.seated(s.file.Name())
	if err == nil && len(others) > 0 {
		return ErrShared
	}
	return err
}

// claim keeps all other runs out, unless one has been in.
func (s *seat) claim() error {
	if s.instance.shared() {
		return ErrShared
	}
	s.claimed = true
	return s.write()
}

// change fails with [ErrShared] if it would change the rules under another run.
func (s *seat) change(terms control.Terms) (newRules bool, err error) {
	next := digestTerms(terms)
	if newRules = next.rules != s.terms.rules; newRules {
		if err := s.mustBeAlone(); err != nil {
			return false, err
		}
	}
	s.terms = next
	if err := s.write(); err != nil {
		return false, err
	}
	return newRules, nil
}

func (s *seat) leave() {
	os.Remove(s.file.Name())
	s.file.Close()
}
