package history

import (
	"slices"
	"time"
)

// A Mark is how far a session had got. Unlike the time of day, that never goes back.
type Mark struct {
	Session string `json:"session,omitempty"`
	Newest  string `json:"newest,omitempty"` // the last entry in its file, on any branch
}

// An Order is how a call or a restore stands to a moment.
type Order int

// The orders.
const (
	Unknown Order = iota
	Earlier
	Later
)

// At returns the checkpoint at which the files stood at a moment, whose time is in Unix milliseconds.
// The time counts only for the calls and restores that lie between those which order knows.
func (t *Timeline) At(moment int64, order func(Call) Order) (int, error) {
	is := func(want Order) func(event) bool { return func(e event) bool { return order(e.call()) == want } }
	at, between := 0, t.events
	// What lies between has a time from bottom to top, unless the clock was set back.
	bottom, top := int64(0), time.Now().UnixMilli()
	for i, e := range slices.Backward(between) {
		if is(Earlier)(e) {
			at, bottom, between = e.To, e.Time, between[i+1:]
			break
		}
	}
	if i := slices.IndexFunc(between, is(Later)); i >= 0 {
		top, between = between[i].Time, between[:i]
	}
	top += grace.Milliseconds() // a step has the time at which its call began
	for _, e := range between {
		if moment <= top && (e.Time <= moment || e.Time > top) || bottom <= e.Time && e.Time <= moment {
			at = e.To
		}
	}
	if !t.has(at) {
		return 0, ErrPruned
	}
	return at, nil
}

func (e event) call() Call {
	if e.step != nil {
		return e.step.Call
	}
	return Call{Mark: e.Mark}
}
