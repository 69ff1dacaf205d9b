package keeper

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
)

// A kind is the first byte of a packet on the link between keeper and guest.
type kind byte

const (
	kindNamespace kind = 'n' // from the guest, once: carries its mount namespace
	kindStream    kind = 's' // from the keeper: carries a run's connection
	kindChanged   kind = 'c' // from the keeper: the host changed the path that follows
	kindMounted   kind = 'm' // from the keeper to a side container's guest: the project is there
	kindEndRuns   kind = 'e' // from the keeper, and back from the guest when it has no run and no other process
)

type message struct {
	kind kind
	text string
	file *os.File
}

func send(link *net.UnixConn, k kind, text string, carry syscall.Conn) error {
	packet := append([]byte{byte(k)}, text...)
	if carry == nil {
		_, err := link.Write(packet)
		return err
	}
	return descriptor.Use(carry, func(fd int) error {
		_, _, err := link.WriteMsgUnix(packet, unix.UnixRights(fd), nil)
		return err
	})
}

// receive reads a packet that must carry a file if, and only if, it is of the given kind.
func receive(link *net.UnixConn, withFile kind) (message, error) {
	packet, rights := make([]byte, 1+unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := link.ReadMsgUnix(packet, rights)
	if err != nil {
		return message{}, err
	}
	if n == 0 {
		return message{}, io.EOF
	}
	m := message{kind: kind(packet[0]), text: string(packet[1:n])}
	if m.kind != withFile && rightsLen == 0 {
		return m, nil
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); m.kind == withFile && len(controls) == 1 {
		if fds, _ := unix.ParseUnixRights(&controls[0]); len(fds) == 1 {
			m.file = os.NewFile(uintptr(fds[0]), "link")
			return m, nil
		}
	}
	return message{}, errors.New("a malformed packet on the link between keeper and guest")
}
