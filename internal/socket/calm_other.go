//go:build !linux

package socket

import "net"

// Calm returns conn. Only on Linux does pier share a kernel, and so a socket, with its containers.
func Calm(conn *net.UnixConn) (net.Conn, error) { return conn, nil }
