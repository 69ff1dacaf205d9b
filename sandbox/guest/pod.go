//go:build linux

package guest

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
)

// Limit replaces this process with a program under resource limits, which neither a pod nor rootless Podman can be given.
func Limit(limits map[string]uint64, argv []string) error {
	for name, resource := range map[string]int{"RLIMIT_CORE": unix.RLIMIT_CORE, "RLIMIT_DATA": unix.RLIMIT_DATA, "RLIMIT_FSIZE": unix.RLIMIT_FSIZE, "RLIMIT_NPROC": unix.RLIMIT_NPROC} {
		var own unix.Rlimit
		if limit, set := limits[name]; set && unix.Getrlimit(resource, &own) == nil {
			limit = min(limit, own.Max)
			if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
				return fmt.Errorf("set %s: %w", name, err)
			}
		}
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}

// Listen prints a port on which it listens. Once it has been sent a byte, it says whether anything has connected.
func Listen() error {
	listener, err := net.ListenTCP("tcp", nil)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	reached := make(chan bool, 1)
	go func() {
		_, err := listener.Accept()
		reached <- err == nil
	}()
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return err
	}
	if err := listener.SetDeadline(time.Now().Add(20 * time.Millisecond)); err != nil {
		return err
	}
	printVerdict(<-reached)
	return nil
}

// Reach says whether a connection can be made to any of the addresses.
func Reach(addresses []string) {
	const patience = 2 * time.Second // long enough for a second try at the handshake
	reached := false
	for _, address := range addresses {
		_, err := net.DialTimeout("tcp", address, patience)
		reached = reached || err == nil
	}
	printVerdict(reached)
}

func printVerdict(reached bool) {
	fmt.Println(map[bool]string{true: wire.Reached, false: wire.Blocked}[reached])
}
