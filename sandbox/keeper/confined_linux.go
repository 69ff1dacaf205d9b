package keeper

import (
	"os"
	"syscall"
)

// Confined replaces this process with a program that cannot make user namespaces, for an engine whose seccomp list allows them.
func Confined(argv []string) error {
	if err := confine(); err != nil {
		return err
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}
