package session

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lookInterval is how often a session that is being written looks at the times of the others.
const lookInterval = 10 * time.Second

// stayLatest follows a write. Sessions go by their files' times, as in Pi, so after the clock is set back, an older one
// would pass for the latest. This file's time is then put just past that one's. Nothing but the order depends on it.
func (f *file) stayLatest(look bool) {
	if f.looked.IsZero() {
		f.looked = time.Now() // a short run looks only as it ends
	}
	if look || time.Since(f.looked) > lookInterval {
		f.looked = time.Now()
		others, _ := sessionFiles(filepath.Dir(f.path))
		own, err := f.open.Stat()
		for _, other := range others {
			// Only a time well in the future: two sessions that are written at once must not outbid each other.
			if err == nil && !os.SameFile(own, other) && other.ModTime().After(time.Now().Add(time.Second)) && other.ModTime().After(f.ahead) {
				f.ahead = other.ModTime()
			}
		}
	}
	if !f.ahead.IsZero() && f.ahead.After(time.Now()) {
		at := unix.NsecToTimeval(f.ahead.Add(time.Second).UnixNano()) // some file systems keep only seconds
		_ = unix.Futimes(int(f.open.Fd()), []unix.Timeval{at, at})
	}
}

// written returns when a session was last written, which is not its file's time if stayLatest has set that.
func written(f *os.File) (time.Time, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &stat)
	return time.Unix(0, min(stat.Mtim.Nano(), stat.Ctim.Nano())), err
}
