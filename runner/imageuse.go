package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"pier/images"
	"pier/sandbox"
)

// prepareImage is [sandbox.Prepare], but keeps a repository from naming one of the user's private images, and so reading it.
// An image that the engine already has must be public, unless the user has named it in this project or pier has pulled it for that.
func (r *Runner) prepareImage(ctx context.Context, engine sandbox.Engine, config sandbox.Config) (*sandbox.Prepared, error) {
	cleared := r.config.Home.Project(r.project.Root, "images", fmt.Sprintf("%x", sha256.Sum256([]byte(config.Image))))
	if _, err := os.Stat(cleared); err == nil {
		return sandbox.Prepare(ctx, engine, config)
	}
	if config.Access != images.WithLogin {
		local := config
		local.Access = images.NoPull
		switch _, err := sandbox.Prepare(ctx, engine, local); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		default:
			if err := checkPublic(ctx, config); err != nil {
				return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w: the engine has the image %s, which may be a private one of yours: %s", sandbox.ErrUnavailable, config.Image, visible(err)))
			}
		}
	}
	prepared, err := sandbox.Prepare(ctx, engine, config)
	if err == nil {
		_ = cmp.Or(os.MkdirAll(filepath.Dir(cleared), 0o700), os.WriteFile(cleared, nil, 0o600)) // else it is only checked again
	}
	return prepared, err
}

func checkPublic(ctx context.Context, config sandbox.Config) error {
	if config.Access == images.NoPull {
		return errors.New("its registry is not asked, since the sandbox may have written the name")
	}
	return images.CheckPublic(ctx, config.Image)
}
