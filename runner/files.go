package runner

import (
	"io/fs"
	"sync"

	"pier/policy"
	"pier/sandbox/workspace"
)

// files is the host's own view of the project, which obeys the same policy as the sandbox's.
type files struct {
	mu    sync.Mutex
	view  *workspace.View
	rules *rules
	// closed makes each later use open and close a view of its own, as for the run's report.
	closed bool
}

func (r *Runner) openView(p *policy.Policy) (*workspace.View, error) {
	rules, err := r.workspaceRules(p)
	if err != nil {
		return nil, err
	}
	return workspace.Open(r.tree, r.config.Home, rules)
}

// use opens the view on first use, and again when the policy has changed.
func (f *files) use(r *Runner, rules *rules, use func(*workspace.View) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		view, err := r.openView(rules.Policy)
		if err != nil {
			return err
		}
		defer view.Close()
		return use(view)
	}
	if f.rules != rules {
		view, err := r.openView(rules.Policy)
		if err != nil {
			return err
		}
		if f.view != nil {
			f.view.Close()
		}
		f.view, f.rules = view, rules
	}
	return use(f.view)
}

func (r *Runner) withView(use func(*workspace.View) error) error {
	rules, err := r.policies.fresh()
	if err != nil {
		return err
	}
	return r.files.use(r, rules, use)
}

// withApproved leaves held changes out: settings that the sandbox has only proposed must not shape a run.
func (r *Runner) withApproved(use func(*workspace.View) error) error {
	return r.withView(func(view *workspace.View) (err error) {
		view.Approved(func() { err = use(view) })
		return err
	})
}

func (f *files) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if f.view != nil {
		f.view.Close()
	}
	f.view, f.rules = nil, nil
}

// ReadProjectFile reads a file, named from the project's root, as the sandbox would see it but for held changes.
// More than limit bytes is an error.
func (r *Runner) ReadProjectFile(name string, limit int64) (data []byte, err error) {
	err = r.withApproved(func(view *workspace.View) error {
		data, err = view.ReadFile(name, limit)
		return err
	})
	return data, err
}

// ReadProjectDir lists a folder, named from the project's root, in the same way.
func (r *Runner) ReadProjectDir(name string) (entries []fs.DirEntry, err error) {
	err = r.withApproved(func(view *workspace.View) error {
		entries, err = view.ReadDir(name)
		return err
	})
	return entries, err
}

// ProjectFiles reads as [Runner.ReadProjectFile] and [Runner.ReadProjectDir] do.
type ProjectFiles struct{ view *workspace.View }

// ReadProject is for reading many files: the policy, and each folder's links, are looked at once for them all.
// read must not use the runner.
func (r *Runner) ReadProject(read func(ProjectFiles)) error {
	return r.withApproved(func(view *workspace.View) error {
		read(ProjectFiles{view})
		return nil
	})
}

// ReadProjectFile is [Runner.ReadProjectFile].
func (p ProjectFiles) ReadProjectFile(name string, limit int64) ([]byte, error) {
	return p.view.ReadFile(name, limit)
}

// ReadProjectDir is [Runner.ReadProjectDir].
func (p ProjectFiles) ReadProjectDir(name string) ([]fs.DirEntry, error) { return p.view.ReadDir(name) }
