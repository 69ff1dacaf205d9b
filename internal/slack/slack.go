// Package slack stops the Go runtime from polling a process that only passes messages on.
//
// Each time such a process wakes, the runtime's monitor thread wakes with it and checks on it every 20 µs. In a virtual
// machine those timers take up to a tenth of a tool call. Linux lets a thread's timers be late by a set amount, its
// slack, and a larger one spaces the checks out.
//
// The price is that timers fire up to a millisecond late, and a goroutine that blocks in the kernel holds up the others for up to two.
// With more than one processor the scheduler has short sleeps of its own, so this suits only a process that has one.
package slack

import "os/exec"

// Start starts a program with the usual slack. It is for those that live long, since all that they start inherits theirs.
func Start(cmd *exec.Cmd) error {
	defer Tighten()()
	return cmd.Start()
}
