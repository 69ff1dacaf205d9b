// Package bounded reads a whole input that has a limit. Past the limit it fails and says so, and never cuts the input short.
package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// Flags open a file for [Read]. Without O_NONBLOCK, opening a FIFO waits for a writer.
const Flags = os.O_RDONLY | syscall.O_NONBLOCK

// ErrNotRegular means a folder, a FIFO or a device.
var ErrNotRegular = errors.New("not a regular file")

// TooLargeError is the limit that an input has passed. It matches [syscall.EFBIG].
type TooLargeError int64

func (limit TooLargeError) Error() string {
	size, units := int64(limit), []string{"bytes", "KiB", "MiB", "GiB"}
	for size > 0 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("larger than %d %s", size, units[0])
}

func (TooLargeError) Unwrap() error { return syscall.EFBIG }

// ReadAll reads a stream of at most limit bytes.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, TooLargeError(limit)
	}
	return data, err
}

// Size returns the size of an open regular file, if that is at most limit.
func Size(f fs.File, limit int64) (int64, error) {
	switch info, err := f.Stat(); {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, ErrNotRegular
	case info.Size() > limit:
		return 0, TooLargeError(limit)
	default:
		return info.Size(), nil
	}
}

// Read reads an open regular file of at most limit bytes. It refuses a larger one without reading it.
func Read(f fs.File, limit int64) ([]byte, error) { return ReadInto(nil, f, limit) }

// ReadInto is [Read], but uses the buffer's memory if that is enough.
func ReadInto(buffer []byte, f fs.File, limit int64) ([]byte, error) {
	size, err := Size(f, limit)
	if err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(slices.Grow(buffer[:0], int(size)+bytes.MinRead))
	// The file may have grown, and those under /proc give no size.
	if size, err = data.ReadFrom(io.LimitReader(f, limit+1)); size > limit {
		return nil, TooLargeError(limit)
	}
	return data.Bytes(), err
}

// ReadFile is [Read] for the file at path, which its errors name. A link to /dev/null, the usual way to switch a file off, is empty.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, Flags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := Read(f, limit)
	if errors.Is(err, ErrNotRegular) && isNull(f) {
		return nil, nil
	}
	if errors.Is(err, ErrNotRegular) || errors.Is(err, syscall.EFBIG) {
		err = fmt.Errorf("%s is %w", path, err)
	}
	return data, err
}

// isNull goes by the device's number, since a container may have its host's /dev/null mounted over a file.
func isNull(f *os.File) bool {
	var file, null syscall.Stat_t
	return syscall.Fstat(int(f.Fd()), &file) == nil && syscall.Stat(os.DevNull, &null) == nil &&
		file.Mode&syscall.S_IFMT == syscall.S_IFCHR && file.Rdev == null.Rdev
}
