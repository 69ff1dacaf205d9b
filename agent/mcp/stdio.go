package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"pier/internal/plain"
	"pier/runner"
)

// stopWait is how long a server has to end by itself once its input has.
const stopWait = 500 * time.Millisecond

// startProcess starts a stdio server, and makes it the link's transport.
func (s *Set) startProcess(ctx context.Context, l *link) error {
	r, err := s.options.Sandbox()
	if err != nil {
		return err
	}
	command, err := prepare(ctx, l.server, r)
	if err != nil {
		return err
	}
	if len(command.stranded) > 0 {
		remedy := fmt.Sprintf(`list the hosts that may receive it under "secretHosts" in %s, or if it is no secret, set it under env in your policy`, l.server.File)
		if command.rules.Locked("secrets") {
			remedy = "only the organisation's policy can name secrets"
		}
		s.options.Notice(fmt.Sprintf("the MCP server %s has a placeholder for %s, which no host will take: %s", l.server.Name, strings.Join(command.stranded, ", "), remedy))
	}
	side := runner.Side{Role: "mcp", Exec: command.Exec, Stderr: l.log}
	if command.apart {
		// Processes in one container can read each other's variables.
		side.Role = fmt.Sprintf("mcp%.4x", sha256.Sum256([]byte(l.server.Name)))
	}
	process, err := r.Start(ctx, side)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(l.metered(process.Stdout))
	lines.Buffer(nil, maxMessage)
	l.transport = &sdk.IOTransport{Reader: io.NopCloser(&messages{lines: lines, other: l.log, end: l.end}), Writer: process.Stdin, MaxLineLength: -1}
	context.AfterFunc(l.life, func() { process.Stdin.Close() })
	l.stop = func() error {
		select {
		case <-process.Done():
			return process.Wait()
		case <-time.After(stopWait):
			process.Kill()
			return nil
		}
	}
	return nil
}

// messages passes on the lines that are JSON-RPC. Many servers also print a banner or a log, which the SDK would end the connection over.
type messages struct {
	lines   *bufio.Scanner
	other   io.Writer
	end     func(error) // hears of the end before the SDK does, so that no later call takes this link
	pending []byte
}

func (m *messages) Read(p []byte) (int, error) {
	for len(m.pending) == 0 {
		if !m.lines.Scan() {
			err := cmp.Or(m.lines.Err(), io.EOF)
			if errors.Is(err, bufio.ErrTooLong) {
				err = errTooLarge
			}
			m.end(err)
			return 0, err
		}
		line := append(bytes.Clone(bytes.TrimSpace(m.lines.Bytes())), '\n')
		if json.Valid(line) && (gjson.GetBytes(line, "jsonrpc").Exists() || gjson.GetBytes(line, "0.jsonrpc").Exists()) {
			m.pending = line
		} else {
			_, _ = m.other.Write(line) // a tail takes all
		}
	}
	n := copy(p, m.pending)
	m.pending = m.pending[n:]
	return n, nil
}

// A tail keeps the end of what a server has logged.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(0, len(p)-most):]...)
	t.text = t.text[max(0, len(t.text)-most):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(plain.Text(string(t.text)))
}
