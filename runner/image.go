package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"pier/images"
	"pier/sandbox"
	"pier/sandbox/workspace"
)

// A toolchain is an image that has been chosen and is on the engine, before any set-up.
type toolchain struct {
	images.Recipe
	prepared *sandbox.Prepared
}

// recipe follows the policy, or else the project. A run keeps its first choice, whatever it does to go.mod.
func (r *Runner) recipe(p *rules, engine sandbox.Engine) (recipe images.Recipe, err error) {
	name := p.Sandbox.Image
	if name == "" && sandbox.Kind(engine) == "embedded" && len(p.Sandbox.Setup) == 0 {
		name = images.Host
	}
	if name != "" && name != images.Auto {
		return images.Recipe{Ref: name}, nil
	}
	if chosen := r.chosen.Load(); chosen != nil {
		return *chosen, nil
	}
	recipe, err = images.Choose(images.Project{
		Files: approvedFiles{r, p}, Sub: r.project.Sub, Mount: sandbox.Workspace, Registry: p.Sandbox.Registry,
		// Under a lock, only the organisation's own `image: auto` lets a project name its image and set-up.
		NoDevcontainer: p.Locked("sandbox") && name == "",
	})
	if err != nil {
		return recipe, unusable(err)
	}
	r.chosen.Store(&recipe)
	return recipe, nil
}

func unusable(err error) error {
	return fmt.Errorf("%w: %s\nChange that, or name another image with --image or sandbox.image", sandbox.ErrUnavailable, visible(err))
}

// approvedFiles is the project without its held changes. A file that the policy seals is not in it.
type approvedFiles struct {
	runner *Runner
	rules  *rules
}

func (f approvedFiles) use(read func(*workspace.View) error) error {
	return f.runner.files.use(f.runner, f.rules, func(view *workspace.View) (err error) {
		view.Approved(func() { err = read(view) })
		if _, refused := errors.AsType[*workspace.Refusal](err); refused {
			return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
		}
		return err
	})
}

func (f approvedFiles) ReadFile(name string, limit int64) (data []byte, err error) {
	err = f.use(func(view *workspace.View) error {
		data, err = view.ReadFile(name, limit)
		return err
	})
	return data, err
}

func (f approvedFiles) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = f.use(func(view *workspace.View) error {
		entries, err = view.ReadDir(name)
		return err
	})
	return entries, err
}

// findToolchain gets the recipe's image, or its fallback.
func (r *Runner) findToolchain(ctx context.Context, p *rules, engine sandbox.Engine, config sandbox.Config) (t toolchain, err error) {
	if t.Recipe, err = r.recipe(p, engine); err != nil {
		return t, err
	}
	config.Image, config.Access = t.Ref, t.Access
	t.prepared, err = r.prepareImage(ctx, engine, config)
	if err != nil && ctx.Err() == nil && t.Fallback != "" {
		config.Image = t.Fallback
		if prepared, second := sandbox.Prepare(ctx, engine, config); second == nil {
			r.notice(fmt.Sprintf("%s, which %s asks for, cannot be had; using %s", t.Ref, t.Why, t.Fallback))
			t.Ref, t.prepared, err = t.Fallback, prepared, nil
		}
	}
	switch {
	case err != nil && ctx.Err() == nil && t.Access != images.WithLogin:
		return t, fmt.Errorf("%w\n%s names it, so pier did not use your registry login. If this project may have it, name it once with `pier --image %s sandbox exec true`", err, t.Why, t.Ref)
	case err != nil:
		return t, err
	}
	r.image.Store(&t.Ref)
	r.announce(t.Recipe)
	return t, nil
}

// announce tells the user of a choice that the project's files made, the first time and whenever it changes.
func (r *Runner) announce(recipe images.Recipe) {
	var lines []string
	if recipe.Why != "" {
		lines = append(lines, fmt.Sprintf("the sandbox's image is %s, from %s", recipe.Ref, recipe.Why))
	}
	if len(recipe.Ignored) > 0 {
		lines = append(lines, "not applied: "+strings.Join(recipe.Ignored, ", "))
	}
	if lines == nil {
		return
	}
	file, text := r.config.Home.Project(r.project.Root, "announced"), strings.Join(lines, "\n")
	if told, _ := os.ReadFile(file); string(told) != text {
		for _, line := range lines {
			r.notice(line)
		}
		// If this fails, the user is only told again.
		_ = cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600))
	}
}
