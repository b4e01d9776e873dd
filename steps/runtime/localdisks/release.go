package localdisks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// UnmountVolumes unmounts pods' volumes, and deletes nothing.
func UnmountVolumes(ctx context.Context, kubeletDir string) error {
	// The unmount of a share whose server has gone cannot be interrupted.
	done := make(chan error, 1)
	go func() { done <- unmountEach(func(now mounts) mounts { return now.volumes(kubeletDir) }) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("a volume below %s does not unmount: %w", kubeletDir, context.Cause(ctx))
	}
}

// Release gives the folders back to the OS disk. The local data stays, and counts as stale from then on.
func Release() error {
	err := unmountEach(func(now mounts) (own mounts) {
		if mount := now.at(ownMount); mount != nil {
			own = append(own, mount)
		}
		for _, f := range folders {
			if now.hasMoved(f) {
				own = slices.Concat(own, mounts{now.at(f.path)}, now.mountedOn(now.at(f.path)))
			}
		}
		return own
	})
	if err != nil {
		return err
	}
	disk := host.Disk{Layout: host.Local()}
	return errors.Join(disk.Remove(stateDir+idFile), disk.Remove(ownMount), disk.Remove(stateDir), disk.Remove(NoteFile))
}

// IsRecorded reports whether Release has anything to remove from the OS disk.
func IsRecorded(node host.View) bool { return node.Exists(stateDir) }

// unmountEach takes the last first, and looks again each time: one unmount may take others with it, or uncover one.
func unmountEach(pick func(mounts) mounts) error {
	for {
		now, err := readMounts()
		left := pick(now)
		if err != nil || len(left) == 0 {
			return err
		}
		// One that is covered by another cannot be named until that is gone.
		for _, mount := range slices.Backward(left) {
			if err = unmount(mount.Mountpoint); err == nil {
				break
			}
		}
		if err != nil {
			return fault.New(fault.LocalDisks, "%w", err).Fix("reboot, and reset again")
		}
	}
}

func unmountIfMounted(path string) error {
	return unmountEach(func(now mounts) mounts {
		if mount := now.at(path); mount != nil {
			return mounts{mount}
		}
		return nil
	})
}
