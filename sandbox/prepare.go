package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"syscall"

	"pier"
	"pier/images"
	"pier/sandbox/keeper/control"
	"pier/sandbox/workspace"
)

// Prepared is a configuration for which there is an engine and an image.
type Prepared struct {
	project      Project
	config       Config
	image        Image
	guestVersion string
}

// Open attaches the caller to a sandbox. It is [Prepare] and then [Prepared.Open].
func Open(ctx context.Context, engine Engine, config Config) (*Sandbox, error) {
	prepared, err := Prepare(ctx, engine, config)
	if err != nil {
		return nil, err
	}
	return prepared.Open(ctx)
}

// Prepare checks that there is an engine and an image. It starts nothing, and is quick unless it has to pull.
func Prepare(ctx context.Context, engine Engine, config Config) (*Prepared, error) {
	config, err := config.complete()
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	version := make(chan string, 1)
	go func() { version <- pier.GuestVersion() }()
	p := &Prepared{project: Project{engine, config.Home, config.tree().Root}, config: config}
	// Only the user can ask for the host's toolchain. In a project's file, its name is that of any other image.
	if config.Image == images.Host && config.Access == images.WithLogin {
		p.image, err = hostImage(ctx, engine, config)
	} else {
		p.image, err = p.pull(ctx, config.Image, config.Access)
	}
	if p.guestVersion = <-version; err != nil {
		return nil, unavailable(ctx, err)
	}
	return p, nil
}

func (p *Prepared) pull(ctx context.Context, ref string, access images.Access) (Image, error) {
	pull := Pull{Progress: p.config.Progress, Never: access == images.NoPull, Untrusted: access != images.WithLogin, Runtime: p.config.Runtime}
	pull.Login = func() (images.Login, error) {
		if pull.Untrusted {
			return images.Login{}, nil
		}
		return images.FindLogin(ctx, p.config.host(), ref)
	}
	image, err := p.project.Engine.Image(ctx, ref, pull)
	if err != nil {
		return Image{}, err
	}
	if err := images.CheckConfig(image.Config); err != nil {
		return Image{}, fmt.Errorf("the image %s cannot be used: %w", ref, err)
	}
	return image, nil
}

func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// trees are the host's folders that reach the sandbox through the keeper.
// In a plain bind mount, the user's private files could not be read and the host's sockets could be reached.
func (p *Prepared) trees() []control.Tree {
	trees := []control.Tree{{Host: p.config.tree().Root, At: Workspace}}
	if dir := p.config.tree().GitDir; dir != "" {
		trees = append(trees, control.Tree{Host: dir, At: workspace.GitMount})
	}
	for _, m := range p.config.Mounts {
		if !m.isFile {
			trees = append(trees, control.Tree{Host: m.Host, At: m.At, ReadOnly: !m.Write, Hold: m.Hold})
		}
	}
	return trees
}

// digest covers everything that is fixed when the containers are made.
func (p *Prepared) digest() (string, error) {
	c := p.config
	c.Limits.Idle = 0
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q %v %#v %v %v", p.project.Engine.Name(), p.image.ID, p.guestVersion, c.Runtime, c.Limits, c.Mounts, c.tree().Linked, owner())
	fmt.Fprintf(hash, " %q", p.image.Env)

	// A container keeps the folder that it mounted, even when another has taken its name.
	mounted := []string{p.project.heldDir(), p.project.checkpointsDir()}
	for _, tree := range p.trees() {
		mounted = append(mounted, tree.Host)
	}
	for _, m := range c.Mounts {
		mounted = append(mounted, m.Host)
	}
	for _, name := range mounted {
		info, err := os.Stat(name)
		if err != nil {
			return "", err
		}
		stat := info.Sys().(*syscall.Stat_t)
		fmt.Fprintf(hash, " %q %d %d", name, stat.Dev, stat.Ino)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func owner() control.User {
	groups, _ := os.Getgroups() // with none, the keeper can only do less
	return control.User{UID: os.Geteuid(), GID: os.Getegid(), Groups: groups}
}
