package mode

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"pier/agent"
	"pier/internal/jsonw"
)

// JSON runs the prompts in turn and writes the session's header and then every event, one to a line.
func JSON(ctx context.Context, s *agent.Session, prompts []Prompt, stdout io.Writer) error {
	s.WantStructured()
	out := newLines(stdout)
	out.write("", s.Tree().Header())
	defer s.Subscribe(out.event)()
	_, err := PromptAll(ctx, s, prompts)
	return cmp.Or(err, out.flush())
}

// delay is how long an event that others are about to follow may wait for them, to share their write.
const delay = 5 * time.Millisecond

// lines writes JSON lines. It is safe for concurrent use, and keeps its first error for flush.
type lines struct {
	mu      sync.Mutex
	out     *bufio.Writer
	scratch jsonw.Writer
	waiting bool // a flush is on its way
	err     error
}

func newLines(w io.Writer) *lines { return &lines{out: bufio.NewWriterSize(w, 32<<10)} }

func (l *lines) event(event agent.Event) {
	l.mu.Lock()
	known := l.encode(func(w *jsonw.Writer) bool { return writeEvent(w, event) })
	_, beforeTool := event.(agent.ToolStart)
	_, beforeRequest := event.(agent.TurnStart)
	_, last := event.(agent.AgentEnd)
	now := beforeTool || beforeRequest || last
	if known && !now && !l.waiting {
		l.waiting = true
		time.AfterFunc(delay, func() {
			l.mu.Lock()
			l.waiting = false
			l.mu.Unlock()
			_ = l.flush()
		})
	}
	if l.mu.Unlock(); !known {
		l.write(event.Type(), event)
	} else if now {
		_ = l.flush()
	}
}

// encode adds the line that write makes, unless that declines. It is called with mu held.
func (l *lines) encode(write func(*jsonw.Writer) bool) bool {
	const keptScratch = 1 << 20
	w := &l.scratch
	w.B = w.B[:0]
	written := write(w)
	if written {
		w.B = append(w.B, '\n')
		l.put(w.B)
	}
	if cap(w.B) > keptScratch {
		w.B = nil
	}
	return written
}

// spill passes on a long line's beginning, between two of its values. It is for the write of an encode.
func (l *lines) spill() {
	if w := &l.scratch; len(w.B) > l.out.Size() {
		last := len(w.B) - 1 // by which the writer places the next comma
		l.put(w.B[:last])
		w.B = append(w.B[:0], w.B[last])
	}
}

// write writes a struct, with kind as its type unless that is empty.
func (l *lines) write(kind string, record any) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(record)

	l.mu.Lock()
	switch body := line.Bytes(); {
	case err != nil:
		l.err = cmp.Or(l.err, err)
	case kind == "":
		l.put(body)
	case string(body) == "{}\n":
		fmt.Fprintf(l.out, "{\"type\":%q}\n", kind)
	default:
		fmt.Fprintf(l.out, "{\"type\":%q,", kind)
		l.put(body[1:])
	}
	l.mu.Unlock()
	_ = l.flush()
}

// put escapes what JSON allows bare but a terminal obeys (C1 controls) or a careless reader splits lines at.
func (l *lines) put(text []byte) {
	done := 0
	if bytes.IndexByte(text, 0xc2) >= 0 || bytes.IndexByte(text, 0xe2) >= 0 {
		for i, c := range text {
			if c != 0xc2 && c != 0xe2 {
				continue
			}
			if r, size := utf8.DecodeRune(text[i:]); r <= 0x9f || r == '\u2028' || r == '\u2029' {
				fmt.Fprintf(l.out, `%s\u%04x`, text[done:i], r)
				done = i + size
			}
		}
	}
	_, _ = l.out.Write(text[done:]) // Flush reports it
}

func (l *lines) flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = cmp.Or(l.err, l.out.Flush())
	return l.err
}
