package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"pier/agent/batch"
	"pier/agent/budget"
	"pier/internal/plain"
)

// batchProgress prints a line when a task starts or ends. On a terminal it keeps the running ones in view below those.
type batchProgress struct {
	out   *os.File
	live  bool
	total *budget.Budget

	mu           sync.Mutex
	tasks, ended int
	running      []batch.Event
	told         map[string]bool // the notices, of which each task may have the same
	rows         int             // on the screen
	redraw       *time.Timer     // nil unless one is due
	closed       bool
}

func newBatchProgress(out *os.File, total *budget.Budget) *batchProgress {
	return &batchProgress{out: out, live: isTerminal(out) && os.Getenv("TERM") != "dumb", total: total, told: map[string]bool{}}
}

func (p *batchProgress) see(e batch.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.running, func(other batch.Event) bool { return other.Task == e.Task })
	switch {
	case e.State == "":
		if e.Task == "" || !p.told[e.Notice] {
			p.told[e.Notice] = true
			p.print("pier: " + strings.TrimPrefix(e.Task+": "+e.Notice, ": "))
		}
	case e.State == batch.Waiting:
		p.tasks++
	case e.Earlier:
		p.tasks, p.ended = p.tasks+1, p.ended+1
	case e.Ended():
		if p.ended++; i >= 0 { // one with no budget left ends without a start
			p.running = slices.Delete(p.running, i, i+1)
		}
		p.print(strings.TrimSuffix(fmt.Sprintf("[%d/%d] %s: %s: %s", p.ended, p.tasks, e.Task, e.State, e.Error), ": "))
	case i >= 0:
		p.running[i] = e
	default:
		if p.running = append(p.running, e); !p.live {
			p.print(fmt.Sprintf("[%d/%d] %s: started", p.ended, p.tasks, e.Task))
		}
	}
	if p.live && p.redraw == nil {
		p.redraw = time.AfterFunc(100*time.Millisecond, p.draw)
	}
}

func (p *batchProgress) erase() string {
	rows := p.rows
	if p.rows = 0; rows == 0 {
		return ""
	}
	return ansi.CursorUp(rows) + ansi.EraseScreenBelow
}

func (p *batchProgress) print(line string) { fmt.Fprintln(p.out, p.erase()+plain.Line(line)) }

func (p *batchProgress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.redraw = nil; p.closed {
		return
	}
	width, height, _ := term.GetSize(int(p.out.Fd()))
	var rows []string
	for _, e := range p.running[:min(len(p.running), max(height-2, 1))] {
		rows = append(rows, fmt.Sprintf("  %-24s %-10s %s", e.Task, cmp.Or(e.Activity, string(e.State)), describeSpent(e.Spent)))
	}
	rows = append(rows, fmt.Sprintf("%d of %d ended, %d running; %s", p.ended, p.tasks, len(p.running), describeSpent(p.total.Spent())))
	text := p.erase()
	for _, row := range rows {
		text += ansi.Truncate(plain.Line(row), cmp.Or(width, 80)-1, "…") + "\n"
	}
	p.rows = len(rows)
	fmt.Fprint(p.out, text)
}

func (p *batchProgress) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	fmt.Fprint(p.out, p.erase())
}

func describeSpent(s budget.Spent) string {
	return fmt.Sprintf("%d turns, %d tokens, %s", s.Turns, s.Tokens, s.CostText(2))
}

func printBatch(w io.Writer, ended []batch.Event) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TASK\tOUTCOME\tFILES\tTURNS\tTOKENS\tCOST")
	for _, e := range ended {
		outcome := string(e.State)
		if e.State == batch.Waiting {
			outcome = "not started"
		} else if e.Earlier {
			outcome = "done earlier"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s\n", e.Task, outcome, e.Files, e.Turns, e.Tokens, e.CostText(2))
	}
	return table.Flush()
}
