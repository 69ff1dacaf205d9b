package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"pier/internal/socket"
	"pier/sandbox/keeper/control"
	"pier/sandbox/workspace"
)

// A run is one pier process's command connection.
type run struct {
	*keeper
	conn net.Conn

	shareKey  string        // guarded by keeper.mu
	alone     bool          // guarded by keeper.mu
	idleAfter time.Duration // guarded by keeper.mu

	attached bool
	lastMark control.Mark
	calls    map[control.Mark]func() workspace.Report
}

var errBusy = errors.New("in use by another run")

func newRun(k *keeper, conn net.Conn) *run {
	return &run{keeper: k, conn: conn, calls: map[control.Mark]func() workspace.Report{}}
}

func (r *run) serve() {
	defer func() {
		for _, end := range r.calls {
			end()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.leave()
	}()
	requests, replies := json.NewDecoder(r.conn), json.NewEncoder(r.conn)
	for {
		var request control.Request
		if requests.Decode(&request) != nil {
			return
		}
		reply, err := r.answer(request)
		switch {
		case errors.Is(err, errBusy):
			reply.Busy = true
		case err != nil && r.ctx.Err() != nil:
			return // pier learns of an end in one way only: the connection closes
		case err != nil:
			reply.Error = control.Error(err.Error())
		}
		if replies.Encode(reply) != nil {
			return
		}
	}
}

func (r *run) answer(request control.Request) (reply control.Reply, err error) {
	switch {
	case request.Op == control.OpRetire:
		return reply, r.retire(reply)
	case request.Op == control.OpAttach && request.Terms != nil:
		reply.Shared, err = r.attach(*request.Terms, request.Idle)
		return reply, err
	case !r.attached:
		return reply, errors.New("not attached")
	case request.Op == control.OpSetTerms && request.Terms != nil:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dropDeparted()
		return reply, r.adopt(*request.Terms)
	case request.Op == control.OpClaim:
		return reply, r.claim()
	case request.Op == control.OpSide:
		return reply, r.serveSide()
	case request.Op == control.OpBegin:
		end, err := r.views.begin(request.Call)
		if err != nil {
			return reply, err
		}
		r.lastMark++
		r.calls[r.lastMark] = end
		return control.Reply{Mark: r.lastMark}, nil
	case request.Op == control.OpEnd && r.calls[request.Mark] != nil:
		report := r.calls[request.Mark]()
		delete(r.calls, request.Mark)
		return control.Reply{Report: &report}, nil
	}
	return reply, fmt.Errorf("bad request %q", request.Op)
}

func (r *run) attach(terms control.Terms, idle time.Duration) (shared bool, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropDeparted()
	if err := context.Cause(r.ctx); err != nil {
		return false, err
	}
	for other := range r.runs {
		if other.alone || other.shareKey != terms.ShareKey {
			return false, errBusy
		}
	}
	if err := r.adopt(terms); err != nil {
		return false, err
	}
	r.idle.Stop()
	r.runs[r], r.attached, r.idleAfter = struct{}{}, true, idle
	r.shared = len(r.runs) > 1
	r.views.setAttached(true)
	return r.shared, nil
}

func (r *run) claim() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shared {
		return errBusy
	}
	r.alone = true
	return nil
}

// adopt puts the run's terms in force, unless that would change the rules under another run.
func (r *run) adopt(terms control.Terms) error {
	if !bytes.Equal(terms.Rules, r.rules) {
		for other := range r.runs {
			if other != r {
				return errBusy
			}
		}
		var rules workspace.Rules
		if err := json.Unmarshal(terms.Rules, &rules); err != nil {
			return err
		}
		if err := r.views.setRules(rules); err != nil {
			return err
		}
		r.rules = terms.Rules
	}
	r.shareKey = terms.ShareKey
	return nil
}

// retire answers before it ends the keeper, and holds the lock so that no run attaches in between.
func (r *run) retire(reply control.Reply) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropDeparted()
	if len(r.runs) > 0 {
		return errBusy
	}
	_ = json.NewEncoder(r.conn).Encode(reply) // it ends whether or not pier hears
	r.end(errFinished)
	return errFinished
}

// leave detaches the run. After the last, it waits for the sandbox's processes to end:
// none may live on into a run that has other rules.
func (r *run) leave() {
	if _, ok := r.runs[r]; !ok {
		return
	}
	delete(r.runs, r)
	if len(r.runs) == 0 {
		r.views.setAttached(false)
		r.guest.endRuns()
		r.idle.Reset(r.idleAfter)
	}
}

// dropDeparted detaches the runs that have hung up, so that no decision hangs on whose goroutine was first to wake.
func (k *keeper) dropDeparted() {
	for r := range k.runs {
		if socket.HungUp(r.conn) {
			r.leave()
		}
	}
}
