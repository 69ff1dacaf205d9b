package workspace

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// ErrConflict reports that a held change was not applied, since it would overwrite the user's.
var ErrConflict = errors.New("it has changed on the host since the sandbox changed it")

// Apply makes the change on the host.
func (c Change) Apply() error {
	if err := c.apply(); err != nil {
		return fmt.Errorf("%s was not applied: %w", c.Path, err)
	}
	return nil
}

func (c Change) apply() error {
	v, host := c.view, c.view.onHost(c.path)
	if c.err != nil {
		return c.err
	}
	if err := v.store.sync(); err != nil {
		return err
	}
	if now, err := host.digest(); err != nil {
		return err
	} else if now != c.staging.Base {
		return ErrConflict
	}
	class := v.classify(c.path, false)
	if class.Hide != nil && c.after.mode != 0 {
		if err := v.store.update(c.path, func(r *record) { r.Authored = sum(c.after.data) }); err != nil {
			return err
		}
	}
	v.OnChange(c.path, false)
	if err := c.write(class.role); err != nil {
		return err
	}
	if err := c.finish(); err != nil {
		return err
	}
	return v.tidy(parentOf(c.path), true)
}

func (c Change) write(role gitRole) error {
	v, host := c.view, c.view.onHost(c.path)
	if host.isDir() {
		if err := v.removeEmptied(c.path); err != nil || c.after.mode == 0 {
			return err
		}
	}
	after := c.after
	switch regular := after.mode&unix.S_IFMT == unix.S_IFREG; {
	case after.mode == 0:
		return host.unlink()
	case role == gitConfig && regular:
		return v.applyConfig(c.path, c.staging.Shown, after.data)
	case role == gitConfigCopy && c.staging.Base != "":
		return errors.New("the sandbox saw it without its secrets; make the change on the host")
	case role == gitPointer && regular:
		after.data, _ = v.translatePointer(c.path, after.data, v.toHost)
	}
	after.mode &^= 0o022
	return host.install(after.content())
}

// removeEmptied removes a host's folder with nothing in it but folders.
func (v *View) removeEmptied(dir string) error {
	files, _ := v.onHost(dir).list()
	for _, file := range files {
		if file.IsDir() {
			_ = v.removeEmptied(Join(dir, file.Name()))
		}
	}
	return v.onHost(dir).rmdir()
}

// finish ends the hold, unless the sandbox has changed the file again: that change stays held.
func (c Change) finish() error {
	v := c.view
	if err := v.store.sync(); err != nil {
		return err
	}
	r := v.store.records[c.path]
	same := r.State == c.staging.State
	if same && r.State == stagedFile {
		stored, _ := v.store.data(r.Data).digest()
		shown, _ := c.after.content().digest()
		same = stored == shown
	}
	if same && r.State != stagedDir || !r.held() {
		return v.store.unstage(c.path)
	}
	now, err := v.onHost(c.path).digest()
	if err != nil {
		return err
	}
	return v.store.update(c.path, func(r *record) {
		if r.Base = now; r.Shown != nil {
			r.Shown = c.after.data
		}
	})
}

// Discard drops the change, so that the sandbox sees the host's file again.
func (c Change) Discard() error {
	paths := []string{c.path}
	if c.staging.State == stagedDir {
		paths = c.view.store.under(c.path)
	}
	for _, path := range paths {
		if err := c.view.store.unstage(path); err != nil {
			return err
		}
	}
	return c.view.tidy(parentOf(c.path), false)
}

// tidy ends the records of dir and the folders above it that the last change in them has left with no purpose.
func (v *View) tidy(dir string, applied bool) error {
	for ; dir != "."; dir = parentOf(dir) {
		var over bool
		switch r := v.store.records[dir]; {
		case r.Own:
		case r.State == stagedDir:
			over = v.onHost(dir).isDir() || !applied && v.isEmpty(dir)
		case r.State == emptied:
			over = !v.isEmpty(dir) || applied && v.onHost(dir).rmdir() == nil
		}
		if over {
			if err := v.store.unstage(dir); err != nil {
				return err
			}
		}
	}
	return nil
}
