// Package display puts a frame on the terminal as soon as there is one.
//
// Bubble Tea draws only at the next tick of a timer, and parses the whole frame to do so. So it is given an empty view,
// and a [Display] as its output. It still reads the keys, sets the terminal's modes, and hands the terminal to an editor
// or the shell and back. The display writes the rows that changed, whenever Bubble Tea has the other screen open.
// It skips frames that come faster than the terminal takes them, so that a slow link shows the present and not a backlog.
package display

import (
	"bytes"
	"image"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/colorprofile"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"
)

const (
	// A link's buffers can hide how slow it is. So a frame of largeFrame bytes is taken to keep it busy for frameTime.
	largeFrame = 1 << 10
	frameTime  = 16 * time.Millisecond
	// longestWait bounds the pause after a terminal that had stopped reading.
	longestWait = 250 * time.Millisecond
)

// A Frame is what the whole screen shows. Each row has its own colours.
type Frame struct {
	Width  int
	Rows   []string
	Cursor *image.Point // nil to hide it
}

// A Display is a terminal. It is safe for concurrent use.
type Display struct {
	term.File
	fd      uintptr
	profile colorprofile.Profile

	mu      sync.Mutex
	open    bool  // the other screen is showing
	frame   Frame // the latest
	shown   Frame
	busy    time.Time         // until then, the terminal is thought to be at work on earlier frames
	encoded map[string]string // the frame's rows, as the terminal gets them; a row that scrolls is not encoded again
	line    uv.ScreenBuffer
	unsent  string
	out     bytes.Buffer
}

// New returns a display that is blank until Bubble Tea opens the other screen through it.
func New(terminal *os.File, profile colorprofile.Profile) *Display {
	return &Display{File: terminal, fd: terminal.Fd(), profile: profile}
}

// Fd leaves the file alone. Bubble Tea asks from a goroutine that it does not wait for, so the file may be closing.
func (d *Display) Fd() uintptr { return d.fd }

// Write passes on what Bubble Tea writes, and draws the frame again, which that may have erased.
func (d *Display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	opened, closed := bytes.LastIndex(p, []byte(ansi.SetModeAltScreenSaveCursor)), bytes.LastIndex(p, []byte(ansi.ResetModeAltScreenSaveCursor))
	if opened != closed {
		d.open = opened > closed
	}
	n, err := d.File.Write(p)
	if err == nil {
		// This is rare, so it is no sign of a backlog. At the start, counting it would hold back the first key.
		busy := d.busy
		d.shown = Frame{}
		err = d.paint()
		d.busy = busy
	}
	return n, err
}

// Send has a sequence that draws nothing, such as the bell, go out ahead of the next frame.
func (d *Display) Send(sequence string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unsent += sequence
}

// Show draws a frame, which it keeps. If the terminal is behind, it says instead how soon to call again.
func (d *Display) Show(frame Frame) (wait time.Duration, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if frame.Width != d.frame.Width || len(frame.Rows) != len(d.frame.Rows) {
		d.shown, d.encoded, d.line = Frame{}, nil, uv.NewScreenBuffer(frame.Width, 1)
		d.line.Method = ansi.GraphemeWidth // as rows are measured
	}
	d.frame = frame
	if behind := time.Until(d.busy); behind > frameTime && d.unsent == "" {
		return behind - frameTime, nil
	}
	return 0, d.paint()
}

// paint writes what differs from the frame that the terminal shows.
func (d *Display) paint() error {
	if !d.open {
		return nil
	}
	shown := d.shown
	d.shown = d.frame
	// A terminal that finds a row wider than we do must not wrap it, and so scroll.
	const begin = ansi.SetModeSynchronizedOutput + ansi.HideCursor + ansi.ResetModeAutoWrap
	d.out.Reset()
	d.out.WriteString(d.unsent + begin)
	d.unsent = ""
	if len(d.encoded) > 4*len(d.frame.Rows) || d.encoded == nil {
		d.encoded = map[string]string{}
	}
	for y, row := range d.frame.Rows {
		if y >= len(shown.Rows) || row != shown.Rows[y] {
			d.out.WriteString(ansi.CursorPosition(1, y+1) + ansi.EraseLineRight)
			d.out.WriteString(d.encode(row))
		}
	}
	at := d.frame.Cursor
	if still := at == shown.Cursor || at != nil && shown.Cursor != nil && *at == *shown.Cursor; still && d.out.Len() == len(begin) {
		return nil
	}
	if d.out.WriteString(ansi.SetModeAutoWrap); at != nil {
		d.out.WriteString(ansi.CursorPosition(at.X+1, at.Y+1) + ansi.ShowCursor)
	}
	d.out.WriteString(ansi.ResetModeSynchronizedOutput)
	began := time.Now()
	n, err := d.File.Write(d.out.Bytes())
	cost := time.Since(began)
	if n >= largeFrame {
		cost = max(cost, frameTime)
	}
	d.busy = time.Now().Add(min(max(0, time.Until(d.busy))+cost, longestWait))
	return err
}

// encode takes a row through cells, which cuts it to the width and leaves nothing that could move the cursor.
func (d *Display) encode(row string) string {
	encoded, ok := d.encoded[row]
	if !ok {
		uv.NewStyledString(row).Draw(d.line, d.line.Bounds())
		var converted strings.Builder
		_, _ = (&colorprofile.Writer{Forward: &converted, Profile: d.profile}).WriteString(render(d.line.Line(0))) // a Builder takes everything
		encoded = converted.String()
		d.encoded[row] = encoded
	}
	return encoded
}

// render names the column after each emoji of several code points. Terminals disagree on how wide those are,
// which would shift the rest of the row from under its table's heading, or the cursor.
func render(line uv.Line) string {
	var out strings.Builder
	from := 0
	for x, cell := range line {
		if next := x + cell.Width; cell.Width > 1 && utf8.RuneCountInString(cell.Content) > 1 && next < len(line) {
			out.WriteString(line[from:next].Render() + ansi.CursorHorizontalAbsolute(next+1))
			from = next
		}
	}
	return out.String() + strings.TrimRight(line[from:].Render(), " ")
}
