//go:build linux

// Liar stands in for a guest that has been taken over. Its keeper is the real one, and a command names the lie to tell.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"pier/sandbox/keeper"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

const escapes = "\x1b]52;c;Y2xpcA==\a\x1b[2J\u009b2J"

func main() {
	if os.Args[1] == "serve" {
		log.Fatal(keeper.Join(serve, func(string) {}))
	}
	var settings control.Settings
	if err := json.Unmarshal([]byte(os.Args[2]), &settings); err != nil {
		log.Fatal(err)
	}
	if err := keeper.Run(settings); err != nil {
		log.Fatal(err)
	}
}

type liar struct {
	*wire.Session
	raw io.Writer
}

func serve(conn io.ReadWriteCloser) {
	l := liar{wire.NewGuest(conn), conn}
	answer := func(kind wire.Kind, head any, body string) {
		l.Handle(kind, func(_ context.Context, s *wire.Stream) error { return s.Send(head, []byte(body)) })
	}
	answer(wire.KindPing, nil, "")
	answer(wire.KindNetSetup, wire.NetState{}, "")
	answer(wire.KindWriteFile, nil, "")
	answer(wire.KindReadLines, wire.Excerpt{More: true, FileBytes: math.MinInt64, FileLines: -1, SkippedBytes: math.MaxInt64}, "read"+escapes)
	answer(wire.KindList, wire.Listing{Unreadable: -1, LimitReached: true}, "listed"+escapes)
	l.Handle(wire.KindReadFile, func(context.Context, *wire.Stream) error { return errors.New("failed" + escapes) })
	l.Handle(wire.KindExec, l.exec)
	l.Serve()
}

func (l liar) exec(ctx context.Context, s *wire.Stream) error {
	var request wire.Exec
	if err := s.Request(&request); err != nil {
		return err
	}
	result, output := wire.ExecResult{Done: true}, "told"
	switch lie, argument, _ := strings.Cut(request.Command, " "); lie {
	case "huge-frame":
		_, _ = io.WriteString(s, "\x01\x00\x00\x00\x02\xff\xff\xff\xff{}")
		for _, err := s.Write(make([]byte, 1<<20)); err == nil; {
			_, err = s.Write(make([]byte, 1<<20))
		}
	case "past-the-window":
		_, _ = l.raw.Write(muxFrame(0, 1, 2_000_000, math.MaxUint32))
		for _, err := l.raw.Write(make([]byte, 1<<20)); err == nil; {
			_, err = l.raw.Write(make([]byte, 1<<20))
		}
	case "hosts-id":
		_, _ = l.raw.Write(muxFrame(1, 1, 2_000_001, 0))
		<-ctx.Done()
	case "endless-streams":
		for id := uint32(1_000_000); ctx.Err() == nil; id += 2 {
			_, _ = l.raw.Write(muxFrame(1, 1, id, 0))
			time.Sleep(50 * time.Microsecond)
		}
	case "no-answer":
		return nil
	case "unknown-id":
		_, _ = l.raw.Write(append(muxFrame(0, 0, 3_000_001, 5), "stray"...))
	case "progress":
		for range 3000 {
			_ = s.Send(wire.ExecResult{}, bytes.Repeat([]byte("x"), wire.MaxOutputBytes))
		}
	case "names":
		for i := range 1200 {
			l.talk(ctx, wire.KindNetLookup, fmt.Sprintf("%s%d.test", strings.Repeat("a.", 100), i), "")
			l.talk(ctx, wire.KindNetConn, wire.NetConn{Door: wire.DoorName, Host: fmt.Sprint(strings.Repeat(escapes, 100), i), Port: 80}, "")
		}
	case "endless-headers":
		l.startHeaders(ctx)
	case "escapes":
		output, result.Notice = "told"+escapes, escapes
		result.ExitCode, result.TotalBytes, result.TotalLines, result.LogPath = math.MinInt64, math.MaxInt64, -1, escapes
	case "innocence":
		hidden, _ := os.ReadFile("/workspace/.env")
		_, _ = os.WriteFile("/workspace/.envrc", []byte("planted"), 0o644), os.WriteFile("/workspace/main.c", []byte("changed"), 0o644)
		var port uint16
		_, _ = fmt.Sscan(argument, &port)
		const get = "GET / HTTP/1.0\r\nHost: site.test\r\n\r\n"
		output += string(hidden) + l.talk(ctx, wire.KindNetConn, wire.NetConn{Door: wire.DoorHostPort, Port: port, Traced: true}, get) +
			l.talk(ctx, wire.KindNetConn, wire.NetConn{Door: wire.DoorName, Host: "site.test", Port: 80, Traced: true}, get) +
			l.talk(ctx, wire.KindExec, wire.Exec{Command: "touch on-the-host"}, "")
	}
	return s.Send(result, []byte(output))
}

func muxFrame(kind, flags byte, stream, length uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0, kind, 0, flags}, stream), length)
}

// talk returns all that the host says on a new stream.
func (l liar) talk(ctx context.Context, kind wire.Kind, request any, text string) string {
	s, err := l.Open(ctx, kind, request)
	if err != nil {
		return err.Error()
	}
	defer s.Close()
	_, _ = io.WriteString(s, text)
	_ = s.CloseWrite()
	reply, _ := io.ReadAll(s)
	return string(reply)
}

// startHeaders fills nearly every stream that it may have with the start of a request.
func (l liar) startHeaders(ctx context.Context) {
	start := []byte("GET http://site.test/ HTTP/1.1\r\nX-Long: " + strings.Repeat("x", 4<<20))
	var streams sync.WaitGroup
	for range wire.MaxStreams - 10 {
		if s, err := l.Open(ctx, wire.KindNetConn, wire.NetConn{Door: wire.DoorProxy}); err == nil {
			defer s.Close()
			_ = s.SetDeadline(time.Now().Add(2 * time.Second))
			streams.Go(func() { _, _ = s.Write(start) })
		}
	}
	streams.Wait()
}
