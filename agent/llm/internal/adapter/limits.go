package adapter

import (
	"fmt"
	"io"
	"strings"
	"time"

	"pier/agent/llm"
)

// What one reply may be. The longest real ones have 2 MB of content, in a stream of 150 MB.
const (
	MaxEvent   = 64 << 20
	maxStream  = 512 << 20
	maxContent = 32 << 20
	MaxBlocks  = 2000
	// maxWaits is how many idle timeouts may pass with nothing but keep-alives.
	maxWaits = 12
)

// MaxCredential is the size of the largest file that may hold a cloud's credential.
const MaxCredential = 1 << 20

func tooMuch(what string, limit int) error {
	return &llm.Error{Message: fmt.Sprintf("the provider sent %s larger than %d MiB", what, limit>>20)}
}

// Keep counts text against the reply's limit, and returns a copy that does not hold the rest of its event in memory.
func (r *Reply) Keep(text string) string {
	if !r.admits(len(text)) {
		return ""
	}
	return strings.Clone(text)
}

func (r *Reply) admits(size int) bool {
	if r.size += size; r.size > maxContent && r.excess == nil {
		r.excess = tooMuch("a reply", maxContent)
	}
	return r.excess == nil
}

// dropFlood keeps enough of a reply that broke a limit to show what happened, and the rest out of the session.
func (r *Reply) dropFlood() {
	r.Content = []llm.Block{llm.Text(clip(r.Text()))}
}

// watched ends a stream that stalls or floods.
type watched struct {
	body  io.Reader
	reply *Reply
	timer *time.Timer // ends the request
	idle  time.Duration

	read   int
	ended  bool
	size   int // of the reply, since grewAt
	grewAt time.Time
}

func (w *watched) Read(p []byte) (int, error) {
	if w.size != w.reply.size {
		w.size, w.grewAt = w.reply.size, time.Now()
	}
	switch {
	case w.reply.excess != nil:
		return 0, w.reply.excess
	case w.read > maxStream:
		return 0, tooMuch("a stream", maxStream)
	case time.Since(w.grewAt)/maxWaits > w.idle:
		return 0, &llm.Error{Message: fmt.Sprintf("%s sent only keep-alives for %s", w.reply.Provider, maxWaits*w.idle), Retryable: true}
	}
	// The timer runs only during the wait for the server, so that a slow consumer is not taken for a stall.
	w.timer.Reset(w.idle)
	defer w.timer.Stop()
	n, err := w.body.Read(p)
	w.read, w.ended = w.read+n, err != nil
	return n, err
}

// drain frees the connection for the next turn. A server that keeps the stream open is not worth a wait.
func (w *watched) drain() {
	if !w.ended {
		w.timer.Reset(50 * time.Millisecond)
		_, _ = io.Copy(io.Discard, w.body)
	}
}
