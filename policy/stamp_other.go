//go:build !linux

package policy

import "golang.org/x/sys/unix"

func stampOf(path string, follow bool) (stamp, error) {
	stat := unix.Lstat
	if follow {
		stat = unix.Stat
	}
	var st unix.Stat_t
	if err := stat(path, &st); err != nil {
		return stamp{}, err
	}
	return stamp{uint64(st.Dev), st.Ino, uint64(st.Size), st.Mtim.Nano(), st.Ctim.Nano()}, nil
}
