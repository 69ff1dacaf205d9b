// Package adopt copies a Pi user's files into PIER_HOME. It only reads Pi's folder, and overwrites nothing in pier's.
package adopt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pier/agent/auth"
	"pier/agent/session"
	"pier/internal/bounded"
	"pier/internal/home"
	"pier/internal/hostfile"
	"pier/internal/hostpath"
	"pier/internal/jsonc"
)

// A Report says what became of each thing in Pi's folder.
type Report struct {
	Copied  []string
	Skipped []string // with the reason
}

type adoption struct {
	from, to string
	Report
}

// From copies from Pi's agent folder. After an error, the rest has still been copied, and it is safe to run again.
func From(ctx context.Context, pi string, pier home.Dir) (Report, error) {
	from, err := filepath.EvalSymlinks(pi)
	if err != nil {
		return Report{}, fmt.Errorf("cannot find Pi's files: %w", err)
	}
	if hostpath.Under(from, hostpath.Real(pier.Path())) {
		return Report{}, fmt.Errorf("PIER_HOME (%s) is inside Pi's folder, which must stay as it is", pier)
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return Report{}, err
	}
	a := &adoption{from: from, to: pier.Path()}
	var errs []error
	for _, entry := range entries {
		if ctx.Err() != nil {
			return a.Report, ctx.Err()
		}
		switch name := entry.Name(); {
		case name == "auth.json":
			errs = append(errs, a.keys(ctx))
		case name == "settings.json":
			errs = append(errs, a.settings(pi))
		case copiedAsItIs(name):
			errs = append(errs, a.tree(ctx, name))
		case name == "trust.json":
			a.skip(name, "trust in a project is for you to give again")
		default:
			a.skip(name, "not one of the files that pier keeps")
		}
	}
	return a.Report, errors.Join(errs...)
}

func copiedAsItIs(name string) bool {
	return slices.Contains([]string{
		"models.json", "keybindings.json", "mcp.json", "SYSTEM.md", "APPEND_SYSTEM.md",
		"AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD",
		"skills", "prompts", "themes", "extensions", "sessions",
	}, name)
}

func (a *adoption) skip(what, why string) { a.Skipped = append(a.Skipped, what+": "+why) }

func (a *adoption) keys(ctx context.Context) error {
	var theirs map[string]auth.Credential
	if err := jsonc.ReadFile(filepath.Join(a.from, "auth.json"), &theirs); err != nil {
		return err
	}
	store := auth.Store(filepath.Join(a.to, "auth.json"))
	if hostpath.Under(a.from, hostpath.Real(string(store))) {
		a.skip("auth.json", "pier's is a link to Pi's")
		return nil
	}
	ours, err := store.Load()
	if err != nil {
		return err
	}
	for _, provider := range slices.Sorted(maps.Keys(theirs)) {
		credential := theirs[provider]
		switch _, have := ours[provider]; {
		case credential.Type != auth.APIKey:
			a.skip("the sign-in for "+provider, "its tokens were issued to Pi; see `pier auth login`")
		case have:
			a.skip("the API key for "+provider, "pier has one already")
		default:
			if err := store.Set(ctx, provider, auth.Credential{Type: auth.APIKey, Key: credential.Key, Env: credential.Env}); err != nil {
				return err
			}
			a.Copied = append(a.Copied, "the API key for "+provider)
		}
	}
	return nil
}

// tree copies a file or a folder. A link at the top is followed, as dotfile managers make them.
func (a *adoption) tree(ctx context.Context, name string) error {
	top, err := filepath.EvalSymlinks(filepath.Join(a.from, name))
	if err != nil {
		return err
	}
	copied := 0
	var errs []error
	stopped := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var created bool
			if created, err = a.copy(top, path, name+strings.TrimPrefix(path, top)); created {
				copied++
			}
		}
		errs = append(errs, err)
		return ctx.Err()
	})
	if info, err := os.Stat(top); err == nil && info.IsDir() {
		name = fmt.Sprintf("%s (files: %d)", name, copied)
	}
	if copied > 0 {
		a.Copied = append(a.Copied, name)
	}
	return errors.Join(append(errs, stopped)...)
}

func (a *adoption) copy(top, path, rel string) (created bool, err error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return false, err
	case info.Mode()&fs.ModeSymlink != 0:
		return a.link(top, path, rel)
	case !info.Mode().IsRegular():
		a.skip(rel, "not a regular file")
		return false, nil
	}
	data, err := bounded.ReadFile(path, session.MaxSize)
	if err != nil {
		return false, err
	}
	if created, err = a.create(rel, data, info.Mode().Perm()); created {
		// --continue goes by the time of the last change.
		err = os.Chtimes(filepath.Join(a.to, rel), info.ModTime(), info.ModTime())
	}
	return created, err
}

// link makes a link that leads where the original does, or to the copy of that.
func (a *adoption) link(top, path, rel string) (created bool, err error) {
	target, err := os.Readlink(path)
	if err != nil {
		return false, err
	}
	if absolute := filepath.Join(filepath.Dir(path), target); !filepath.IsAbs(target) && !hostpath.Under(top, absolute) {
		target = absolute
	}
	dest, err := a.place(rel)
	if err != nil {
		return false, err
	}
	if err = os.Symlink(target, dest); errors.Is(err, fs.ErrExist) {
		if existing, _ := os.Readlink(dest); existing != target {
			a.skip(rel, "pier has a different one")
		}
		return false, nil
	}
	return err == nil, err
}

// create writes a new file whole or not at all.
func (a *adoption) create(rel string, data []byte, mode fs.FileMode) (created bool, err error) {
	if existing, err := bounded.ReadFile(filepath.Join(a.to, rel), int64(len(data))); !errors.Is(err, fs.ErrNotExist) {
		if !bytes.Equal(existing, data) {
			a.skip(rel, "pier has a different one")
		}
		return false, nil
	}
	dest, err := a.place(rel)
	if err != nil {
		return false, err
	}
	err = hostfile.ReplaceAt(dest, 0o600, func(file *os.File) error {
		_, err := file.Write(data)
		return errors.Join(err, file.Chmod(mode))
	})
	return err == nil, err
}

// place makes the folder for a file of pier's.
func (a *adoption) place(rel string) (string, error) {
	dest := filepath.Join(a.to, rel)
	return dest, os.MkdirAll(filepath.Dir(dest), 0o700)
}
