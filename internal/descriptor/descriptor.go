// Package descriptor lends out the descriptor of a file or socket.
package descriptor

import "syscall"

// Use calls use with c's descriptor. Unlike with File.Fd, it stays non-blocking, and a Close meanwhile cannot give
// its number to another file.
func Use(c syscall.Conn, use func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
