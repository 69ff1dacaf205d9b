package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"pier/internal/plain"
)

// A screen is a program on a pseudo-terminal that takes its output, and answers its questions, at once.
type screen struct {
	cmd     *exec.Cmd
	master  *os.File
	chunks  chan chunk
	reading sync.WaitGroup
	shown   []byte // the end of what await has seen
}

type chunk struct {
	data []byte
	at   time.Time
}

func startScreen(cmd *exec.Cmd) (*screen, error) {
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 100})
	if err != nil {
		return nil, err
	}
	s := &screen{cmd: cmd, master: master, chunks: make(chan chunk, 1<<14)}
	s.reading.Go(s.read)
	return s, nil
}

func (s *screen) read() {
	defer close(s.chunks)
	// Programs take the answer to the last of these as the sign that no other is coming.
	answers := [][2]string{
		{"\x1b[6n", "\x1b[1;1R"}, {"\x1b]10;?", "\x1b]10;rgb:ffff/ffff/ffff\a"}, {"\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\a"}, {"\x1b[c", "\x1b[?62c"},
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := s.master.Read(buffer)
		if err != nil {
			return
		}
		s.chunks <- chunk{bytes.Clone(buffer[:n]), time.Now()}
		for _, pair := range answers {
			if asked := bytes.Count(buffer[:n], []byte(pair[0])); asked > 0 {
				s.press(strings.Repeat(pair[1], asked))
			}
		}
	}
}

// press types keys. If the program has gone, the next await says so.
func (s *screen) press(keys string) { _, _ = s.master.WriteString(keys) }

// await returns when some text was next drawn.
func (s *screen) await(text string) (time.Time, error) {
	// An interface that has shown an error stays open, and falls silent.
	const silence = 3 * time.Minute
	watchdog := time.AfterFunc(silence, func() { _ = s.cmd.Process.Kill() })
	defer watchdog.Stop()
	for chunk := range s.chunks {
		watchdog.Reset(silence)
		s.shown = s.shown[max(0, len(s.shown)-8<<10):]
		from := max(0, len(s.shown)-len(text)+1)
		if s.shown = append(s.shown, chunk.data...); bytes.Contains(s.shown[from:], []byte(text)) {
			return chunk.at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q was never drawn", text)
}

func (s *screen) recent() string {
	return strings.Join(strings.Fields(plain.Text(string(s.shown))), " ")
}

func (s *screen) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	s.reading.Go(func() {
		for range s.chunks {
		}
	})
	_ = s.cmd.Wait() // it ends by the signal
	s.master.Close()
	s.reading.Wait()
}
