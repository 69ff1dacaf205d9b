package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
)

// A muxHeader starts each yamux frame: version, type, flags, stream and length.
type muxHeader [12]byte

const (
	muxData         = 0
	muxWindowUpdate = 1
	muxFlagOpen     = 1
	muxFlagAccept   = 2
	// maxPending is well below the number of streams that may wait to be accepted.
	maxPending = 8 * len(muxHeader{})
	// maxUnhurried is under half of a stream's window, so the other side never needs these bytes in order to open it.
	maxUnhurried = 64 << 10
)

func (h *muxHeader) kind() byte     { return h[1] }
func (h *muxHeader) opens() bool    { return h[3]&muxFlagOpen != 0 }
func (h *muxHeader) stream() uint32 { return binary.BigEndian.Uint32(h[4:]) }

// canWait is true of a bare opening, which its request follows at once, and of the bare acceptance of
// one of the host's streams, for which the host does not wait.
func (h *muxHeader) canWait() bool {
	return h.kind() == muxWindowUpdate && (h[3] == muxFlagOpen || h[3] == muxFlagAccept && h.stream()%2 == 1) && binary.BigEndian.Uint32(h[8:]) == 0
}

func (h *muxHeader) bodySize() int64 {
	if h.kind() != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[8:]))
}

// A link sits between yamux and the connection. It refuses the frames that yamux would trust
// too far, and joins each header to its body so that the other side wakes once.
type link struct {
	io.ReadWriteCloser
	in         *bufio.Reader
	closing    func()
	peerParity uint32
	unread     int64 // what is left of the incoming frame

	unhurried atomic.Uint32 // the stream whose frames may wait for another's
	pending   []byte        // what goes out with the next frame
	held      bool          // it ends in a header that awaits its body
}

func newLink(conn io.ReadWriteCloser, guest bool, closing func()) *link {
	l := &link{closing: closing, ReadWriteCloser: conn, in: bufio.NewReader(conn)}
	if guest {
		l.peerParity = 1
	}
	return l
}

func (l *link) Close() error {
	l.closing()
	return l.ReadWriteCloser.Close()
}

func (l *link) Read(p []byte) (int, error) {
	if l.unread == 0 {
		next, err := l.in.Peek(len(muxHeader{}))
		if err != nil {
			return 0, err
		}
		header := (*muxHeader)(next)
		// yamux starts a goroutine for every ping, without limit. Neither side sends any.
		if header.kind() > muxWindowUpdate {
			return 0, errors.New("unexpected control frame")
		}
		if header.opens() && header.stream()%2 != l.peerParity {
			return 0, errors.New("a stream was opened under the other side's number")
		}
		l.unread = int64(len(header)) + header.bodySize()
	}
	n, err := l.in.Read(p[:min(int64(len(p)), l.unread)])
	l.unread -= int64(n)
	return n, err
}

// Write relies on yamux writing a header and then its body, each whole, from one goroutine.
func (l *link) Write(p []byte) (int, error) {
	kept := l.keeps(p)
	if l.pending = append(l.pending, p...); kept {
		return len(p), nil
	}
	frames := l.pending
	l.pending = l.pending[:0]
	if _, err := l.ReadWriteCloser.Write(frames); err != nil {
		// Let the reading side end the session, so that every stream reports the same loss.
		l.ReadWriteCloser.Close()
	}
	return len(p), nil
}

// keeps reports whether the next header or body goes out with a later one.
func (l *link) keeps(p []byte) bool {
	var header *muxHeader
	if l.held {
		header, l.held = (*muxHeader)(l.pending[len(l.pending)-len(header):]), false
	} else {
		header = (*muxHeader)(p)
		l.held = header.bodySize() > 0
	}
	return l.held || header.canWait() && len(l.pending) < maxPending ||
		header.stream() == l.unhurried.Load() && len(l.pending)+len(p) < maxUnhurried
}
