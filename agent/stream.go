package agent

import (
	"slices"
	"sync"
)

// stream hands events to listeners, one event at a time.
type stream struct {
	delivering sync.Mutex

	mu        sync.Mutex
	listeners []*func(Event)
	posted    []Event
}

// Subscribe calls listen with each event until stop is called. The session waits for it, so it should be quick.
// A listener may steer, follow up and abort, but must not call what waits for the session, such as Prompt or Close.
func (s *Session) Subscribe(listen func(Event)) (stop func()) {
	e := &s.events
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(slices.Clip(e.listeners), &listen)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.listeners = slices.DeleteFunc(slices.Clone(e.listeners), func(l *func(Event)) bool { return l == &listen })
	}
}

// BetweenEvents calls look while no event is being delivered, so that it can read the session and subscribe as one step.
// The last message that it finds saved may still have its event to come.
func (s *Session) BetweenEvents(look func()) {
	s.events.delivering.Lock()
	defer s.events.drain()
	look()
}

// Delivered returns once listeners have seen every event that earlier calls, such as Steer, have caused.
// Those calls do not wait for that while another event is being delivered. A listener must not call it.
func (s *Session) Delivered() {
	s.events.delivering.Lock()
	s.events.drain()
}

// emit returns once every listener has seen the event.
func (s *stream) emit(event Event) {
	s.delivering.Lock()
	s.deliver(event)
	s.drain()
}

// post is emit for what a listener itself may cause: during a delivery, the event waits its turn.
func (s *stream) post(event Event) {
	s.mu.Lock()
	s.posted = append(s.posted, event)
	free := s.delivering.TryLock()
	s.mu.Unlock()
	if free {
		s.drain()
	}
}

// drain delivers the posted events and ends the delivery.
func (s *stream) drain() {
	for {
		s.mu.Lock()
		if len(s.posted) == 0 {
			s.delivering.Unlock()
			s.mu.Unlock()
			return
		}
		event := s.posted[0]
		s.posted = s.posted[1:]
		s.mu.Unlock()
		s.deliver(event)
	}
}

func (s *stream) deliver(event Event) {
	s.mu.Lock()
	listeners := s.listeners
	s.mu.Unlock()
	for _, listen := range listeners {
		(*listen)(event)
	}
}
