// Package socket makes a Unix socket cheap for short messages that go back and forth.
//
// Go's poller watches every socket for room to write, so a process is woken, for nothing, each time the other side
// reads what it sent. Each read and write wakes the runtime's monitor thread too. In a virtual machine those wake-ups
// cost more than the messages do.
package socket
