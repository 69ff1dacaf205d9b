// Package telemetry sends audit records, and spans for model and tool calls, to an OpenTelemetry collector.
//
// A run only appends to a queue file of its own under PIER_HOME. A sender in the background posts from there, as OTLP's JSON
// over HTTP, and stores how far the collector has come. What a run leaves behind, any later one sends. So a collector
// that is down costs no record and no time, and one that is cut off while it answers may get a record twice.
package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"pier/internal/home"
	"pier/runner/audit"
)

const (
	// version is the format of a queue's lines.
	version = 1
	// gather is how long entries collect between two requests, and the first wait after a failure.
	gather, longestWait = time.Second, time.Minute
	// lastWait is what the end of a run gives a collector that has been answering.
	lastWait = 500 * time.Millisecond
)

// An Entry is one line of a queue: an audit record, a request to a model, or the end of a run.
type Entry struct {
	Record audit.Record `json:"record"`
	Model  *ModelCall   `json:"model,omitempty"`

	// These are set by [Exporter.Add].
	Version int    `json:"version"`
	Number  uint64 `json:"number"` // in the run; 0 for the run itself
	Origin  origin `json:"origin"`
}

// A ModelCall is what is told of a request to a model. It has no text of the conversation.
type ModelCall struct {
	Provider   string  `json:"provider"`
	Model      string  `json:"model"`
	Input      int     `json:"input"` // tokens, cached ones included
	Output     int     `json:"output"`
	Cost       float64 `json:"cost"`
	StopReason string  `json:"stopReason,omitempty"`
}

type origin struct {
	Host    string `json:"host"`
	User    int    `json:"user"`
	Project string `json:"project"`
}

// An Exporter queues one run's entries, and sends them and those of runs that have ended. It takes one call at a time.
type Exporter struct {
	queue  *queue
	run    audit.Record
	origin origin
	count  uint64

	added, closing, done chan struct{}
	stop                 context.CancelFunc
	answering            atomic.Bool
	sender               sender // belongs to the goroutine until done
	refusal              error
}

// Start opens a run's queue. The collector is asked for at each request, since a policy can change.
func Start(dir home.Dir, run, project string, collector func() Collector) (*Exporter, error) {
	q, err := createQueue(folder(dir), run)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // a machine with none sends none
	ctx, stop := context.WithCancel(context.Background())
	e := &Exporter{
		queue: q, run: audit.Record{Run: run, Outcome: audit.Done}, origin: origin{host, os.Getuid(), project},
		added: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}), stop: stop,
	}
	e.run.Begin()
	e.sender = sender{collector: collector, answered: func() { e.answering.Store(true) }}
	go e.send(ctx, folder(dir))
	return e, nil
}

// Add queues an entry. It does not wait for the collector.
func (e *Exporter) Add(entry Entry) error {
	e.count++
	entry.Number = e.count
	if entry.Record.Time.Before(e.run.Time) {
		e.run.Time = entry.Record.Time
	}
	return e.write(entry)
}

func (e *Exporter) write(entry Entry) error {
	entry.Version, entry.Origin = version, e.origin
	line, err := json.Marshal(entry)
	if err == nil {
		err = e.queue.append(line)
	}
	select {
	case e.added <- struct{}{}:
	default:
	}
	return err
}

// send works in rounds, of which the last begins after Close.
func (e *Exporter) send(ctx context.Context, folder string) {
	defer close(e.done)
	for pause, backlog, last := gather, true, false; !last && ctx.Err() == nil; {
		select {
		case <-e.closing:
			last = true
		default:
		}
		err := e.queue.send(ctx, &e.sender)
		if err == nil && backlog {
			err = sendLeftovers(ctx, folder, &e.sender)
			backlog = err != nil
		}
		again, retryable := errors.AsType[*unavailable](err)
		switch {
		case err == nil:
			pause = gather
			select {
			case <-e.added:
			case <-e.closing:
			}
			if e.answering.Load() {
				e.rest(gather)
			}
		case retryable:
			e.answering.Store(false)
			e.rest(max(again.after, pause/2+rand.N(pause/2)))
			pause = min(2*pause, longestWait)
		default:
			e.refusal = err
			return
		}
	}
}

func (e *Exporter) rest(wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-e.closing:
	}
}

// Close ends the run's trace, and leaves what is unsent to a later run. Its error tells of what no wait would mend.
func (e *Exporter) Close() error {
	e.run.End(e.run.Outcome)
	err := e.write(Entry{Record: e.run})
	if !e.answering.Load() {
		e.stop()
	}
	defer time.AfterFunc(lastWait, e.stop).Stop()
	close(e.closing)
	<-e.done
	e.stop()
	if e.refusal != nil {
		err = errors.Join(err, fmt.Errorf("audit records are kept in %s: %w", e.queue.folder(), e.refusal))
	}
	return errors.Join(err, e.sender.rejection, e.queue.close())
}

// Flush sends all that ended runs have left, and fails if the collector does not take it all.
func Flush(ctx context.Context, dir home.Dir, collector Collector) error {
	s := sender{collector: func() Collector { return collector }, answered: func() {}}
	if err := sendLeftovers(ctx, folder(dir), &s); err != nil {
		return fmt.Errorf("audit records are kept in %s: %w", folder(dir), err)
	}
	if s.rejection != nil {
		return s.rejection
	}
	if rejected, _ := fs.Glob(os.DirFS(folder(dir)), "*"+rejectedSuffix); len(rejected) > 0 { // the pattern is valid
		return fmt.Errorf("the collector has rejected audit records before; deal with the %s files in %s, and remove them", rejectedSuffix, folder(dir))
	}
	return nil
}

func folder(dir home.Dir) string { return dir.Path("telemetry") }
