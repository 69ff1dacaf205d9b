package runner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"pier/sandbox"
	"pier/sandbox/wire"
	"pier/sandbox/workspace/gitmeta"
)

// Every git reads the XDG files, and lets ~/.gitconfig and the repository's own config override them.
const (
	gitConfigFile = sandbox.HomeDir + "/.config/git/config"
	gitIgnoreFile = sandbox.HomeDir + "/.config/git/host-ignore"
	gitGlobalFile = sandbox.HomeDir + "/.gitconfig"
)

func (r *Runner) readGitSettings() gitmeta.Settings {
	checkout := gitmeta.Checkout{Root: r.project.Root, GitDir: r.project.GitDir}
	// The user's identity can depend on the remotes. A project with no readable config has none.
	if root, err := os.OpenRoot(cmp.Or(r.project.GitDir, r.project.Root)); err == nil {
		defer root.Close()
		name := "config"
		if r.project.GitDir == "" {
			name = filepath.Join(".git", name)
		}
		data, _ := gitmeta.ReadFile(root, name, gitmeta.MaxConfig)
		entries, _ := gitmeta.SkimConfig(data)
		for _, entry := range entries {
			if remote, _ := filepath.Match("remote.*.url", entry.Key()); remote {
				checkout.RemoteURLs = append(checkout.RemoteURLs, entry.Value)
			}
		}
	}
	return gitmeta.UserSettings(checkout, os.Getenv)
}

// npmLibrary is where npx looks for global packages. It fails if that is missing.
const npmLibrary = sandbox.HomeDir + "/.local/lib"

// furnishHome gives a container's git the user's identity, ignores and line-end settings, and its npx a folder.
func (r *Runner) furnishHome(ctx context.Context, guest *wire.Client) {
	var writes errgroup.Group
	install := func(path string, content []byte, replace bool) {
		writes.Go(func() error {
			now, err := guest.ReadLines(ctx, wire.Lines{Path: path})
			if !errors.Is(err, fs.ErrNotExist) && (!replace || err == nil && !now.More && now.Text == string(content)) {
				return nil
			}
			return guest.WriteFile(ctx, path, content)
		})
	}
	settings := r.git()
	install(gitConfigFile, settings.Config(gitIgnoreFile), true)
	if len(settings.Ignores) > 0 {
		install(gitIgnoreFile, settings.Ignores, true)
	}
	// While this exists, `git config --global` writes to it and not to the file that the next run replaces.
	install(gitGlobalFile, nil, false)
	install(npmLibrary+"/.keep", nil, false)

	// The sandbox owns its home, and must not be able to lock later runs out by spoiling it.
	if err := writes.Wait(); err != nil && ctx.Err() == nil && !errors.Is(err, wire.ErrLost) {
		r.notice("your git settings could not be given to the sandbox: " + err.Error())
	}
}
