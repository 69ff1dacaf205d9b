package workspace

import (
	"errors"

	"golang.org/x/sys/unix"

	"pier/internal/home"
	"pier/policy"
	"pier/sandbox/workspace/history"
)

// CheckpointFolder returns where the project's checkpoints are kept.
func (p Project) CheckpointFolder(pier home.Dir) string { return pier.Project(p.Root, "checkpoints") }

// record has every change to the host's trees saved first.
func (v *View) record() {
	if v.config.Checkpoints == "" {
		return
	}
	title := "changes that you applied"
	if v.private != nil {
		title = "a process in the sandbox"
	}
	recorder := history.NewRecorder(v.config.Checkpoints, hostFiles{v}, title)
	for _, view := range v.views() {
		view.host.recorder, view.host.name = recorder, view.Name
	}
}

// Recorder returns what saves the view's changes, which may be nil.
func (v *View) Recorder() *history.Recorder { return v.host.recorder }

// Timeline opens the project's checkpoints. Close it before the view.
func (v *View) Timeline() (*history.Timeline, error) {
	return history.Open(v.config.Checkpoints, v.Files())
}

// Files returns the host's files with no rule applied. It is for restores, which only the user starts.
func (v *View) Files() history.Files { return hostFiles{v} }

// changing must come before p is made, replaced or removed.
func (p place) changing() error {
	if p.tree == nil || p.tree.recorder == nil {
		return nil
	}
	return p.unsaved(p.tree.recorder.Before(p.tree.name(p.path)))
}

// writing must come before the file at p is changed in place.
func (p place) writing(stat *unix.Stat_t) error {
	if p.tree.recorder == nil {
		return nil
	}
	return p.unsaved(p.tree.recorder.BeforeWrite(p.tree.name(p.path), stat))
}

// receiving must come before p becomes a name of what is at from.
func (p place) receiving(from place) error {
	if p.tree == nil || p.tree.recorder == nil {
		return nil
	}
	return p.unsaved(p.tree.recorder.BeforeMove(p.tree.name(from.path), p.tree.name(p.path)))
}

// unsaved refuses a change that could not be undone.
func (p place) unsaved(err error) error {
	if err == nil || errors.Is(err, unix.ENAMETOOLONG) {
		return err
	}
	refusal := refuse("change", p.path, unix.EPERM, &policy.Rule{}, "it could not be undone, since "+err.Error())
	switch refusal.Decision.Remedy = "make the change on the host"; {
	case errors.Is(err, history.ErrTooLarge):
		refusal.Decision.Reason += " within limits.checkpoints"
		refusal.Decision.Remedy = "raise limits.checkpoints in their policy, or make the change on the host"
	case errors.Is(err, history.ErrTooMany):
		refusal.Decision.Remedy = "have the work split over several calls, or list the folder under paths.private"
	case errors.Is(err, history.ErrUnfinished):
		refusal.Decision.Remedy = "run `pier undo` or `pier redo`"
	case errors.Is(err, unix.EACCES):
		refusal.errno, refusal.Decision.Reason = unix.EACCES, "it could not be undone, since the user may not read it"
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		refusal.errno, refusal.Decision.Reason = unix.ENOSPC, "it could not be undone, since the disk has no room to save the old content"
	}
	return refusal
}
