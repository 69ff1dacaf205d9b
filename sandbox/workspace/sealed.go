package workspace

import (
	"golang.org/x/sys/unix"

	"pier/sandbox/workspace/gitmeta"
)

// SealedTime is the modification time of a file that is listed but cannot be read. Git reads a tracked
// file unless its size and time match the index, and that time is older than the index. So the index is shown with it too.
const SealedTime = 1

func (e *Entry) takeMode(tracked gitmeta.IndexEntry) {
	switch {
	case tracked.Mode == unix.S_IFLNK:
		e.Mode = unix.S_IFLNK | 0o777
	case tracked.Mode&0o100 != 0:
		e.Mode = unix.S_IFREG | 0o755
	default:
		e.Mode = unix.S_IFREG | 0o644
	}
}

// sealedSize is the index's, unless git has zeroed that to force a new look at the file.
func sealedSize(tracked uint32, onHost int64) int64 {
	if tracked == 0 {
		return onHost
	}
	return int64(tracked)
}

// indexEntry shows the index with the time and size of each sealed file in it.
func (v *View) indexEntry(path string, entry Entry) Entry {
	project := v.views()[0]
	if !project.rules.HidesByWrittenRule() {
		return entry
	}
	data, known := v.recall(path, &entry.Stat_t)
	if !known {
		data = project.restamp(location{v, parentOf(path)})
		v.keep(path, &entry.Stat_t, data)
	}
	if data == nil {
		return entry
	}
	return entry.showing(data)
}

// restamp returns nil if the index is right as it is.
func (v *View) restamp(git location) []byte {
	for source := range v.found.repos {
		top, name := split(source)
		if !named(name, ".git") || v.gitDirOf(top) != git {
			continue
		}
		data, err := git.file("index").read(gitmeta.MaxIndex)
		common := git.common()
		if err != nil || common.view == nil {
			return nil
		}
		format := gitmeta.Objects{Root: common.view.host, Dir: common.path}.Format()
		return gitmeta.Restamp(data, format, func(name string, size uint32) (uint32, uint32, bool) {
			path := Join(top, name)
			if hide := v.decide(path, false).Hide; hide == nil || hide.Default() {
				return 0, 0, false
			}
			stat, err := v.onHost(path).stat()
			return SealedTime, uint32(sealedSize(size, stat.Size)), err == nil
		})
	}
	return nil
}
