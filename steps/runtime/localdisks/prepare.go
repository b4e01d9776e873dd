package localdisks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

const (
	stateDir = "/var/lib/azure-node-agent-disks"
	ownMount = stateDir + "/mount"
	// idFile is on the OS disk and on the local disk. If the two differ, the local data is another installation's.
	idFile = "/id"
	// NoteFile says why this boot has left the folders on the OS disk.
	NoteFile = "/run/azure-node-agent-disks.note"
	// NextBoot is the note for a node whose folders are in use.
	NextBoot = "they were in use, and move at the next boot"
)

// Prepare mounts the folders of these uses from the local disks. It may be cut short at any point, and repeated.
func Prepare(ctx context.Context, node host.Host, log logrus.FieldLogger, uses []config.DiskUse) error {
	err := prepare(ctx, node, log, uses)
	if unused, ok := errors.AsType[unusedError](err); ok {
		log.Warnf("the folders stay on the OS disk: %s", unused)
		return os.WriteFile(NoteFile, []byte(unused), 0o644)
	} else if err != nil {
		return fault.Default(fault.LocalDisks, err)
	}
	return node.Files.Remove(NoteFile)
}

func prepare(ctx context.Context, node host.Host, log logrus.FieldLogger, uses []config.DiskUse) error {
	now, err := readMounts()
	if err != nil {
		return err
	}
	due := slices.DeleteFunc(slices.Clone(folders), func(f folder) bool {
		return !slices.Contains(uses, f.use) || now.hasMoved(f)
	})
	if len(due) == 0 {
		return nil
	}
	if busy, err := isBusy(ctx, node, now, uses); err != nil || busy {
		return cmp.Or[error](err, unusedError(NextBoot))
	}
	mountPoint, err := mountFileSystem(ctx, log, now)
	if err != nil {
		return err
	}
	store := mountPoint + "/" + ownName
	if !slices.ContainsFunc(folders, now.hasMoved) {
		if err := claim(node, log, now, store); err != nil {
			return err
		}
	}
	for _, f := range due {
		if err := move(ctx, node, f, store+"/"+f.name); err != nil {
			return fmt.Errorf("cannot move %s to the local disk: %w", f.path, err)
		}
		log.Infof("%s is on the local disk, in %s", f.path, store)
	}
	return nil
}

func isBusy(ctx context.Context, node host.Host, now mounts, uses []config.DiskUse) (bool, error) {
	for _, service := range Services(uses) {
		// One that waits for this unit counts as neither.
		if status, err := node.System.Services.Status(ctx, service); err != nil || status.Running || status.Starting {
			return true, err
		}
	}
	return now.showUsers(uses), nil
}

// claim empties a store that was filled under another OS disk, as before a reimage. Each store gets a new ID,
// so that one which is captured in an image matches none.
func claim(node host.Host, log logrus.FieldLogger, now mounts, store string) error {
	ours, _ := os.ReadFile(stateDir + idFile)
	if theirs, _ := os.ReadFile(store + idFile); len(ours) > 0 && bytes.Equal(ours, theirs) {
		return nil
	}
	if inside := now.below(store); len(inside) > 0 {
		return fault.New(fault.LocalDisks, "cannot empty %s, since %s is a mount", store, inside[0].Mountpoint).
			Fix("unmount it, or reboot")
	}
	if node.View().Exists(store) {
		log.Infof("emptying %s, which is from an earlier installation", store)
	}
	if err := os.RemoveAll(store); err != nil {
		return err
	}
	id := []byte(rand.Text())
	for _, dir := range []string{stateDir, store} {
		if err := node.MakeDirs(dir, 0o700); err != nil {
			return err
		}
		if err := node.Files.WriteFile(dir+idFile, id, host.Attributes{Mode: 0o600}); err != nil {
			return err
		}
	}
	return nil
}

// move mounts local at the folder's path. What the OS disk has there stays below the mount.
func move(ctx context.Context, node host.Host, f folder, local string) error {
	if err := node.MakeDirs(f.path, 0o755); err != nil {
		return err
	}
	original, err := node.Files.Stat(f.path)
	switch {
	case err != nil || node.View().Exists(local):
	case f.path == ContainerdDir:
		err = copyImages(ctx, local)
	default:
		err = node.Files.Mkdir(local, original.Attributes)
	}
	if err != nil {
		return err
	}
	if f.path == host.KubeletDir {
		return moveKubelet(node, local)
	}
	return bind(local, f.path)
}

// copyImages brings the image's preloaded container images along. A copy has its name only once it is whole.
func copyImages(ctx context.Context, local string) error {
	partial := local + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	// Layers have owners, hard links, devices and extended attributes, all of which count.
	if err := host.RunTool(ctx, "cp", "--archive", "--one-file-system", ContainerdDir+"/.", partial); err != nil {
		return fault.New(fault.LocalDisks, "%w", errors.Join(err, os.RemoveAll(partial))).
			Fix("if the local disk is too small for the images, choose a larger size or take containerd out of localDisks.use")
	}
	if err := syncFileSystem(partial); err != nil {
		return err
	}
	return os.Rename(partial, local)
}

// moveKubelet keeps the node's identity on the OS disk, as host.KubeletDir describes.
// The last mount changes all at once.
func moveKubelet(node host.Host, local string) (err error) {
	if err := node.MakeDirs(node.Paths.KubeletCertDir, 0o755); err != nil {
		return err
	}
	lasting := local + "/" + host.OSDiskFolder
	if err := os.MkdirAll(lasting, 0o755); err != nil {
		return err
	}
	// A try that was killed may have left it.
	if err := unmountIfMounted(lasting); err != nil {
		return err
	}
	if err := bind(host.KubeletDir, lasting); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unmount(lasting)) }()
	if err := host.LinkToOSDisk(local); err != nil {
		return err
	}
	return bind(local, host.KubeletDir)
}
