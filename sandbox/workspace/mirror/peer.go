package mirror

import (
	"context"
	"errors"
	"time"

	"pier/sandbox/wire"
)

const (
	// patience is how long an exchange may stand still. However slow, one that moves is never cut short.
	patience = 2 * time.Minute
	// These bound what the guest can have pier keep in memory: in one pull, and in the ledger.
	maxEntries = 2_000_000
	maxNames   = 512 << 20 // the bytes of their paths
)

var (
	errProtocol = errors.New("the guest broke the rules of the copy")
	errTooMany  = errors.New("the copy has more than two million files, or 512 MiB of paths, outside its private folders")
)

// A peer is the guest, on one stream. Nothing that it says is trusted.
type peer struct {
	*wire.CopyConn
	guest *wire.Client
	// named counts the bytes of the paths that a pull has been told of, up to maxNames.
	named, maxNames int
}

type patientStream struct{ *wire.Stream }

func (s patientStream) Read(data []byte) (int, error) {
	_ = s.SetDeadline(time.Now().Add(patience))
	return s.Stream.Read(data)
}

func (s patientStream) Write(data []byte) (int, error) {
	_ = s.SetDeadline(time.Now().Add(patience))
	return s.Stream.Write(data)
}

func dial(ctx context.Context, guest *wire.Client) (*peer, error) {
	stream, err := guest.Open(ctx, wire.KindCopy, nil)
	if err != nil {
		return nil, err
	}
	return &peer{CopyConn: wire.NewCopyConn(patientStream{stream}), guest: guest, maxNames: maxNames}, nil
}

// exchange sends requests while it receives their answers, since neither side buffers more than a little.
// Only one of the two functions may use the mirror. A failure ends the session.
func (p *peer) exchange(send func(), receive func() error) error {
	sent := make(chan error, 1)
	go func() {
		send()
		sent <- p.Flush()
	}()
	err := receive()
	if err != nil {
		_ = p.guest.Session.Close() // this releases the sender
	}
	return errors.Join(err, <-sent)
}

// ask makes one request for each path, and has receive read the answer to each.
func (p *peer) ask(op wire.CopyOp, names []string, receive func(name string) error) error {
	if len(names) == 0 {
		return nil
	}
	return p.exchange(func() {
		for _, name := range names {
			p.Send(wire.CopyMessage{Op: op, Path: name})
		}
	}, func() error {
		for _, name := range names {
			if err := receive(name); err != nil {
				return err
			}
		}
		return nil
	})
}

// answer reads up to limit entries of a folder, if any, and the end that follows them.
func (p *peer) answer(dir string, limit int) (entries []wire.CopyMessage, end wire.CopyMessage, err error) {
	for {
		m, err := p.Receive()
		switch p.named += len(dir) + len(m.Path); {
		case err != nil || m.Op == wire.CopyEnd:
			return entries, m, err
		case m.Op != wire.CopyEntry:
			return nil, m, errProtocol
		case len(entries) >= limit || p.named > p.maxNames:
			return nil, m, errTooMany
		}
		entries = append(entries, m)
	}
}

func (p *peer) end() (wire.CopyMessage, error) {
	_, end, err := p.answer("", 0)
	return end, err
}
