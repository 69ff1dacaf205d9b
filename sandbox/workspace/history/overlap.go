package history

import "slices"

// owner returns the call that a new step is put down to, and the calls of other runs that may make its changes as well.
// Nothing tells which of them a process belongs to: they share the container, and may act through one server.
func (r *Recorder) owner() (call Call, also []Call) {
	call = r.last
	for i, c := range r.calls {
		if i == 0 || call.Reads || !c.Reads {
			call = *c
		}
	}
	for _, c := range r.calls {
		if !c.Reads {
			also = suspect(also, call, *c)
		}
	}
	if r.foreign {
		also = append(also, Call{})
	}
	return call, also
}

// suspect adds other to the calls that may have had a part in owner's step, unless its prompt is known to.
func suspect(also []Call, owner, other Call) []Call {
	if other.Run == owner.Run || slices.ContainsFunc(also, func(c Call) bool { return c.Prompt == other.Prompt }) {
		return also
	}
	return append(slices.Clip(also), Call{Run: other.Run, Prompt: other.Prompt, Title: other.Title, Entry: other.Entry})
}

// SetForeign says whether the changes to come may be those of a call that this recorder has not been told of.
// No file may be open for writing.
func (r *Recorder) SetForeign(foreign bool) {
	if r != nil && r.foreign != foreign {
		r.Seal()
		r.foreign = foreign
	}
}
