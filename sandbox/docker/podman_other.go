//go:build !linux

package docker

import (
	"errors"

	"github.com/docker/docker/api/types/container"

	"pier/sandbox"
)

// fitLocalPodman fails: without Linux, Podman is in a VM.
func fitLocalPodman(sandbox.Container, *container.HostConfig, string) error {
	return errors.ErrUnsupported
}
