package localdisks

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func parseMounts(table []byte) (mounts, error) {
	return mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
}

func mountExt4(device, dir string) error {
	if err := unix.Mount(device, dir, "ext4", unix.MS_NOATIME, ""); err != nil {
		return fmt.Errorf("cannot mount %s: %w", device, err)
	}
	return nil
}

// isDamage tells a file system that the kernel refuses from a disk that fails or is busy.
func isDamage(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EUCLEAN) || errors.Is(err, unix.EBADMSG)
}

// bind shows a folder, with its mounts, at another path. The result is shared, as CSI drivers need, but not with its
// source: there every pod's volumes would appear a second time, where someone might delete through them.
func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("cannot mount %s at %s: %w", source, target, err)
	}
	return errors.Join(
		unix.Mount("", target, "", unix.MS_PRIVATE|unix.MS_REC, ""), unix.Mount("", target, "", unix.MS_SHARED, ""))
}

// unmount detaches a mount that is still in use. It then ends when its last user does.
func unmount(path string) error {
	err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW)
	if errors.Is(err, unix.EBUSY) {
		err = unix.Unmount(path, unix.UMOUNT_NOFOLLOW|unix.MNT_DETACH)
	}
	if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", path, err)
	}
	return nil
}

func syncFileSystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
