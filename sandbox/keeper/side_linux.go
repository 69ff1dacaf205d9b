package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"pier/internal/descriptor"
	"pier/sandbox/keeper/control"
)

func makeSideDir(user control.User) error {
	if err := os.Mkdir(control.SideDir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chown(control.SideDir, user.UID, user.GID)
}

// serveSide gives the work container's mounts to the guest of a new side container. They are the same file systems,
// so one filter, one journal and one kernel cache serve both. A failure costs only that container.
func (k *keeper) serveSide() error {
	k.sides.Lock()
	defer k.sides.Unlock()
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: path.Join(control.SideDir, control.LinkName)})
	if err != nil {
		return err
	}
	var side guestLink
	err = side.accept(listener, patience)
	if side.conn != nil {
		defer side.conn.Close()
	}
	if err != nil {
		return fmt.Errorf("the side container did not connect: %w", err)
	}
	defer side.namespace.Close()
	work, err := k.guest.mountNamespace()
	if err != nil {
		return err
	}
	for _, tree := range k.views.settings.Trees {
		if err := k.views.mounter.share(work, side.namespace, tree.At); err != nil {
			return err
		}
	}
	return send(side.conn, kindMounted, "", nil)
}

// share mounts in one namespace what another has at the same place. Both mount points are on read-only roots.
func (m *mounter) share(from, to *os.File, at string) error {
	return m.do(func() error {
		if err := enter(from); err != nil {
			return err
		}
		clone, err := unix.OpenTree(unix.AT_FDCWD, at, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err != nil {
			return fmt.Errorf("share %s, which takes Linux 5.2 or later: %w", at, err)
		}
		defer unix.Close(clone)
		if err := enter(to); err != nil {
			return err
		}
		if err := unix.MoveMount(clone, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("mount %s in the side container: %w", at, err)
		}
		return nil
	})
}

// enter moves the mounter's thread into a mount namespace.
func enter(namespace *os.File) error {
	if err := useCapabilities(syscall.RawSyscall, unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE); err != nil {
		return fmt.Errorf("take up the right to mount: %w", err)
	}
	if err := descriptor.Use(namespace, func(fd int) error { return unix.Setns(fd, unix.CLONE_NEWNS) }); err != nil {
		return fmt.Errorf("enter the sandbox's mount namespace: %w", err)
	}
	return nil
}

// awaitMounts is the side guest's part. It returns once the project is there.
func awaitMounts() error {
	link, err := introduce(control.SideLink)
	if err != nil {
		return err
	}
	defer link.Close()
	_ = link.SetReadDeadline(time.Now().Add(control.StartTimeout))
	if _, err := receive(link, kindStream); err != nil {
		return fmt.Errorf("the keeper did not mount the project: %w", err)
	}
	return nil
}
