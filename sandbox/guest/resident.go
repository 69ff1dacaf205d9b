//go:build linux

package guest

import (
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxResident bounds the size of each file that is kept mapped.
const maxResident = 4 << 20

// keepShellMapped maps the shell and its libraries for as long as the guest lives.
//
// The kernel accounts for a page when its first user maps it and when its last user goes. On a host something always
// has libc mapped, but in an idle sandbox each program would pay for that, with a tenth of its start.
func keepShellMapped() {
	for _, path := range loadedWith(findShell()) {
		if file, err := os.Open(path); err == nil {
			if info, err := file.Stat(); err == nil && info.Size() <= maxResident {
				_, _ = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE) // without it, starts are only slower
			}
			file.Close()
		}
	}
}

// loadedWith returns a program, its loader, and the paths that its libraries have if they lie beside that.
func loadedWith(program string) []string {
	file, err := elf.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	paths := []string{program}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, _ := io.ReadAll(io.LimitReader(segment.Open(), unix.PathMax))
		loader, err := filepath.EvalSymlinks(strings.TrimRight(string(name), "\x00"))
		if err != nil {
			break
		}
		libraries, _ := file.ImportedLibraries()
		paths = append(paths, loader)
		for _, library := range libraries {
			paths = append(paths, filepath.Join(filepath.Dir(loader), library))
		}
	}
	return paths
}
