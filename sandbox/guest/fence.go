//go:build linux

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Fence replaces this process with a program that cannot write under the top-level folder vault, nor trace the
// processes outside the fence or open their memory and descriptors. Nor can anything that the program starts.
// Where the kernel cannot do that, the program runs as it is, unless the fence is required. It returns only on a failure.
func Fence(vault string, required bool, path string, argv []string) error {
	runtime.LockOSThread() // Landlock binds one thread, which must be the one that execs
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch {
	case errno != 0 && required:
		return fmt.Errorf("%s was not started: an extension guards calls, and only Landlock (Linux 5.13) could keep a program from disturbing it: %w", path, errno)
	case errno == 0 && (version > 1 || required): // the first version lets no file move to another folder
		if err := restrictWrites(vault, version); err != nil {
			return fmt.Errorf("%s was not started: Landlock: %w", path, err)
		}
	}
	err := syscall.Exec(path, argv, os.Environ())
	if errors.Is(err, unix.ENOEXEC) { // as execvp does for a script with no #!
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, argv[1:]...), os.Environ())
	}
	return program{path: path}.explain(err)
}

func restrictWrites(vault string, version uintptr) error {
	var writes uint64 = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK
	if version > 1 {
		writes |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if version > 2 {
		writes |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&writes)), unsafe.Sizeof(writes), 0)
	if errno != 0 {
		return errno
	}
	// Rules can only allow, so each of the vault's neighbours gets one.
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		if folder := "/" + entry.Name(); entry.IsDir() && folder != vault {
			if fd, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
				rule := unix.LandlockPathBeneathAttr{Allowed_access: writes, Parent_fd: int32(fd)}
				// A folder that gets no rule is only read-only.
				_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
			}
		}
	}
	if err = cmp.Or(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
