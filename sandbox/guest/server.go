//go:build linux

package guest

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"sync"

	"pier/sandbox/wire"
)

// A Server serves the runs that are attached to one sandbox.
type Server struct {
	// isInit is false in tests that run the server as an ordinary process. It then touches only
	// processes that it started.
	isInit    bool
	launcher  *launcher
	logs      logStore
	fileSlots chan struct{}
	starting  sync.Mutex
	null      *os.File   // every captured program's input; starting guards it
	floodSlot sync.Mutex // held by the one call whose output may keep a thread to itself
	network   network
	copied    copyWatch
	warmer    warmer

	mu   sync.Mutex
	runs map[runID]*run
}

// A run is one attached pier process.
type run struct {
	id      runID
	session *wire.Session
	disk    diskGuard
}

// maxFileCalls bounds the file operations in progress, since each can block a thread.
const maxFileCalls = 4

// New returns a server. In PID 1 it also takes on the duties of init and shields the process.
func New() *Server {
	s := &Server{
		isInit:    os.Getpid() == 1,
		fileSlots: make(chan struct{}, maxFileCalls),
		runs:      map[runID]*run{},
	}
	s.launcher = newLauncher(s.isInit)
	if s.isInit {
		shield()
	}
	return s
}

// Serve serves one run until its connection ends, which cancels its calls. When the last run
// leaves, every other process in the sandbox is ended.
func (s *Server) Serve(conn io.ReadWriteCloser) {
	r := s.attach(wire.NewGuest(conn))
	defer s.detach(r)
	s.warmer.start(s.isInit)
	defer s.network.attach(s, r)()

	r.session.Handle(wire.KindPing, func(_ context.Context, stream *wire.Stream) error { return stream.Send(nil, nil) })
	r.session.Handle(wire.KindOthers, func(_ context.Context, stream *wire.Stream) error { return stream.Send(othersRunning(r.id), nil) })
	r.session.Handle(wire.KindExec, s.warmer.pausing(func(ctx context.Context, stream *wire.Stream) error { return s.exec(ctx, r, stream) }))
	r.session.Handle(wire.KindAttach, s.warmer.pausing(func(ctx context.Context, stream *wire.Stream) error { return s.execAttached(ctx, r, stream) }))
	r.session.Handle(wire.KindReadFile, s.fileCall(serveReadFile))
	r.session.Handle(wire.KindReadLines, s.fileCall(serveReadLines))
	r.session.Handle(wire.KindWriteFile, s.fileCall(serveWriteFile))
	r.session.Handle(wire.KindGrep, s.fileCall(serveSearch(grep)))
	r.session.Handle(wire.KindFind, s.fileCall(serveSearch(find)))
	r.session.Handle(wire.KindList, s.fileCall(serveSearch(list)))
	r.session.Handle(wire.KindCopy, s.copied.serve)
	r.session.Serve()
}

func (s *Server) fileCall(handler wire.Handler) wire.Handler {
	return s.warmer.pausing(func(ctx context.Context, stream *wire.Stream) error {
		select {
		case s.fileSlots <- struct{}{}:
			defer func() { <-s.fileSlots }()
			return handler(ctx, stream)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (s *Server) attach(session *wire.Session) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &run{session: session}
	for r.id == 0 || s.runs[r.id] != nil {
		r.id = rand.N(maxRunID)
	}
	s.runs[r.id] = r
	return r
}

func (s *Server) detach(r *run) {
	// The lock keeps a run that is just arriving from starting a process before the signal.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.runs, r.id)
	if len(s.runs) == 0 {
		s.launcher.endEverything()
	}
}

// runOf returns the attached run whose call started a process, or nil.
func (s *Server) runOf(pid int) *run {
	id := markOf(pid).run()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id]
}
