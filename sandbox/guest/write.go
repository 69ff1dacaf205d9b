//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"pier/sandbox/wire"
)

// maxLinkDepth is the kernel's limit on a chain of symbolic links.
const maxLinkDepth = 40

func serveWriteFile(_ context.Context, stream *wire.Stream) error {
	var request wire.FileRequest
	if err := stream.Request(&request); err != nil {
		return err
	}
	data, err := stream.Receive(nil, wire.MaxFileBytes)
	if err != nil {
		return err
	}
	if err := writeFile(request.Path, data); err != nil {
		return err
	}
	return stream.Answer(nil, nil)
}

// writeFile gives a file new content in one step where it can, by renaming a finished copy over it.
func writeFile(name string, data []byte) error {
	target, old, err := followLinks(name)
	switch {
	case err != nil:
	case old == nil:
		err = create(target, data)
	case old.Mode&unix.S_IFMT != unix.S_IFREG:
		return notRegular(name, uint32(old.Mode))
	case old.Nlink > 1 || old.Mode&unix.S_IWUSR == 0 || int(old.Uid) != os.Geteuid():
		// A rename would part the file from its other names or its owner, or get round its mode.
		err = overwrite(target, data)
	default:
		if err = replace(target, data, old); cannotRename(err) {
			err = overwrite(target, data)
		}
	}
	return pathError(name, err)
}

// cannotRename reports whether a failure lay with the folder or the mount, so that the file
// itself may still be writable. If it is not, the second refusal names the right file.
func cannotRename(err error) bool {
	for _, cause := range []error{unix.EACCES, unix.EPERM, unix.EROFS, unix.EXDEV, unix.EBUSY} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// followLinks returns the file that a write to name would reach, with a nil status if it is new.
func followLinks(name string) (string, *unix.Statx_t, error) {
	for range maxLinkDepth {
		// After a read the kernel doubts only the times, and the rest needs no request to the filter.
		const wanted = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_NLINK | unix.STATX_UID
		var stat unix.Statx_t
		_, err := retry(func() (int, error) {
			return 0, unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, wanted, &stat)
		})
		if errors.Is(err, unix.ENOENT) {
			return name, nil, nil
		}
		if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK {
			return name, &stat, err
		}
		target, err := os.Readlink(name)
		if err != nil {
			return "", nil, err
		}
		if !path.IsAbs(target) {
			// Not path.Join: it would resolve ".." without regard to linked folders.
			folder, _ := path.Split(name)
			target = folder + target
		}
		name = target
	}
	return "", nil, unix.ELOOP
}

func create(name string, data []byte) error {
	err := replace(name, data, nil)
	if errors.Is(err, unix.ENOENT) {
		folder, _ := path.Split(name)
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return err
		}
		err = replace(name, data, nil)
	}
	if cannotRename(err) {
		return writeNew(name, data, nil)
	}
	return err
}

func replace(name string, data []byte, old *unix.Statx_t) error {
	folder, _ := path.Split(name)
	temporary := fmt.Sprintf("%s.pier-write-%016x", folder, rand.Uint64())
	if err := writeNew(temporary, data, old); err != nil {
		return err
	}
	_, err := retry(func() (int, error) { return 0, unix.Rename(temporary, name) })
	if err != nil {
		_ = unix.Unlink(temporary)
	}
	return err
}

// writeNew creates a file with the mode of like, if that is not nil. A failure leaves no file.
func writeNew(name string, data []byte, like *unix.Statx_t) error {
	mode := uint32(0o666)
	if like != nil {
		mode = uint32(like.Mode & 0o777)
	}
	fd, err := retry(func() (int, error) {
		return unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
	})
	if err != nil {
		return err
	}
	if like != nil {
		err = restoreMode(fd, mode)
	}
	if err == nil {
		_, err = writeAt(fd, data, 0)
	}
	if closeErr := unix.Close(fd); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = unix.Unlink(name)
	}
	return err
}

// restoreMode undoes the umask. The look is answered from the kernel's cache; a change is not.
func restoreMode(fd int, mode uint32) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&0o777 == mode {
		return err
	}
	return unix.Fchmod(fd, mode)
}

// overwrite changes a file in place. It writes the part that makes the file longer first, so
// that a full disk is met while the old content is still whole.
func overwrite(name string, data []byte) error {
	fd, err := retry(func() (int, error) { return unix.Open(name, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) })
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	oldSize, err := unix.Seek(fd, 0, io.SeekEnd)
	if err != nil {
		return err
	}
	shared := min(oldSize, int64(len(data)))
	if n, err := writeAt(fd, data[shared:], shared); err != nil {
		if n > 0 {
			_ = unix.Ftruncate(fd, oldSize)
		}
		return err
	}
	if _, err := writeAt(fd, data[:shared], 0); err != nil || shared == oldSize {
		return err
	}
	return unix.Ftruncate(fd, shared)
}

func writeAt(fd int, data []byte, offset int64) (written int, err error) {
	for written < len(data) {
		n, err := retry(func() (int, error) { return unix.Pwrite(fd, data[written:], offset+int64(written)) })
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}
