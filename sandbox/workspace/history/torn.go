package history

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// ErrTorn means that the log has a gap, as a power cut can leave.
var ErrTorn = errors.New("its record is damaged, as by a power cut")

// unknown is the state of a path whose line is lost. It counts as content that was not saved, so the path is left as it is.
func unknown() State { return State{Mode: unix.S_IFREG, Size: -1} }

// checkWhole stops a restore that would pass over what a gap has taken.
func checkWhole(steps []*Step, r Restore) error {
	for _, step := range steps {
		if step.Torn && !r.Force {
			return fmt.Errorf("nothing was changed. Checkpoint %d: %w; --force restores what is left of it", step.Number, ErrTorn)
		}
	}
	return nil
}
