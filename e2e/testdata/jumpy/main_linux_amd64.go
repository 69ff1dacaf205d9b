// Jumpy is pier with a wall clock that a test can move. The file $CLOCK holds the shift in seconds, as a native int64.
// The monotonic clock stays, as it does when a machine's clock is set.
package main

import (
	"log"
	"os"
	"syscall"

	"pier/internal/cli"
)

var shift *byte

// shiftClock has the runtime call shifted in place of the kernel's clock_gettime.
func shiftClock()

func shifted()

func main() {
	file, err := os.Open(os.Getenv("CLOCK"))
	if err != nil {
		log.Fatal(err)
	}
	shared, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		log.Fatal(err)
	}
	shift = &shared[0]
	shiftClock()
	os.Exit(cli.Main())
}
