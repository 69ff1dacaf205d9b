package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"pier/agent/budget"
	"pier/agent/report"
	"pier/internal/hostfile"
)

const (
	spentVersion = 1
	// spentEvery bounds the time that a kill leaves uncounted.
	spentEvery = 10 * time.Second
)

// A spentRecord is what all attempts at a task have spent. The session cannot tell: it lacks some requests, and may be set aside.
type spentRecord struct {
	Version int `json:"version"`
	budget.Spent
	BatchSeconds float64 `json:"batchSeconds"`
}

// resumeBudget counts the earlier attempts against the task's budget and the total. reported stands in for a record that is lost.
func (j *job) resumeBudget(reported budget.Spent) error {
	record := spentRecord{Version: spentVersion, Spent: reported}
	err := hostfile.ReadRecord(j.path(spentFile), report.MaxSize, &record, &record.Version, spentVersion)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; remove it to count from the task's last report", err)
	}
	j.budget.Resume(record.Spent, time.Duration(record.BatchSeconds*float64(time.Second)))
	return nil
}

// A spentWriter keeps a task's record up to date while it runs.
type spentWriter struct {
	job *job

	mu      sync.Mutex
	written budget.Spent
	err     error
	timer   *time.Timer // nil once it has been closed
}

func (j *job) writeSpent() *spentWriter {
	w := &spentWriter{job: j}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(spentEvery, func() { w.update(true) })
	return w
}

// update writes the record after a request, or with always for the time alone.
func (w *spentWriter) update(always bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.job.budget.Spent()
	if w.timer == nil || !always && now.Turns == w.written.Turns && now.Tokens == w.written.Tokens {
		return
	}
	w.timer.Reset(spentEvery)
	data, err := json.Marshal(spentRecord{spentVersion, now, w.job.total.Spent().Seconds})
	// It is not synced, which would hold up each request.
	temp := w.job.path("." + spentFile)
	if err == nil {
		err = os.WriteFile(temp, append(data, '\n'), 0o600)
	}
	if err == nil {
		err = os.Rename(temp, w.job.path(spentFile))
	}
	w.written, w.err = now, err
}

// close writes the last figures.
func (w *spentWriter) close() error {
	w.update(true)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
	return w.err
}
