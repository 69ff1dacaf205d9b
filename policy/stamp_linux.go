package policy

import "golang.org/x/sys/unix"

// stampOf has a network file system ask its server, as opening the file would.
func stampOf(path string, follow bool) (stamp, error) {
	flags := unix.AT_STATX_FORCE_SYNC
	if !follow {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, flags, unix.STATX_INO|unix.STATX_SIZE|unix.STATX_MTIME|unix.STATX_CTIME, &st); err != nil {
		return stamp{}, err
	}
	nano := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return stamp{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino, st.Size, nano(st.Mtime), nano(st.Ctime)}, nil
}
