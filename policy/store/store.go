// Package store writes what the user has decided about a project's policy, under PIER_HOME:
// the approval of the project's requests, and rules added to the user's own file for the project.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"

	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/policy"
)

// Approve records that the user accepts exactly these requests of the project at root.
// Pass the requests that were shown: if the file has changed meanwhile, the approval does not cover it.
func Approve(dir home.Dir, root string, requests []policy.Rule) error {
	data, err := policy.Approval(requests)
	if err != nil {
		return err
	}
	return update(policy.ApprovalFile(dir, root), func([]byte) ([]byte, error) { return data, nil })
}

// Revoke withdraws the project's approval, if it has one.
func Revoke(dir home.Dir, root string) error {
	if err := os.Remove(policy.ApprovalFile(dir, root)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// update replaces a file in one step, so that a run that reloads its policy never reads half of it.
func update(name string, change func(old []byte) ([]byte, error)) error {
	unlock, err := hostfile.Lock(context.Background(), name+".lock", nil)
	if err != nil {
		return fmt.Errorf("locking %s: %w", name, err)
	}
	defer unlock()
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	old, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := change(old)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(name, data, 0o600)
}
