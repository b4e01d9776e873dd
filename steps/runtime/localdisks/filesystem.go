package localdisks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/retry"
)

// tempDiskWait allows for cloud-init or the guest agent to format a large disk on a slow VM.
const tempDiskWait = 5 * time.Minute

// unusedError says why the folders stay on the OS disk. The node works there, so it is no failure.
type unusedError string

func (e unusedError) Error() string { return string(e) }

// mountFileSystem returns where the file system on the local disks is mounted.
func mountFileSystem(ctx context.Context, log logrus.FieldLogger, now mounts) (string, error) {
	if now.at(ownMount) != nil {
		return ownMount, nil
	}
	chosen, err := awaitChoice(ctx, log)
	switch {
	case err != nil || chosen.sharedAt != "":
		return chosen.sharedAt, err
	case len(chosen.disks) == 0:
		return "", unusedError(chosen.whyNone())
	}
	for _, why := range chosen.leftAlone {
		log.Warnf("%s, and is left alone", why)
	}
	device, holds, err := oneDevice(ctx, log, chosen)
	if err != nil {
		return "", err
	} else if holds == foreign {
		return "", unusedError("no local disk is free: " + device + " holds data that is not the agent's")
	}
	if err := os.MkdirAll(ownMount, 0o700); err != nil {
		return "", err
	}
	if holds == ownFileSystem {
		if err := mountExt4(device, ownMount); !isDamage(err) {
			return ownMount, err
		}
		log.Warnf("the agent's file system on %s is damaged", device)
	}
	log.Infof("formatting %s", device)
	if err := format(ctx, device); err != nil {
		return "", err
	}
	return ownMount, mountExt4(device, ownMount)
}

func awaitChoice(ctx context.Context, log logrus.FieldLogger) (choice, error) {
	// udev makes the temp disk's link and assembles arrays. Where it does not run there is nothing to wait for.
	_ = host.RunTool(ctx, "udevadm", "settle", "--timeout=60")
	said := ""
	schedule := retry.Schedule{First: 100 * time.Millisecond, Longest: 2 * time.Second, Timeout: tempDiskWait}
	schedule.OnRetry = func(cause error, _ time.Duration) {
		if cause.Error() != said {
			said = cause.Error()
			log.Infof("waiting: %s", said)
		}
	}
	return retry.Value(ctx, schedule, func(context.Context) (choice, error) {
		now, err := readMounts()
		if err != nil {
			return choice{}, retry.Stop(err)
		}
		disks, err := machine{mounts: now}.survey()
		if err != nil {
			return choice{}, retry.Stop(err)
		}
		chosen, err := choose(disks)
		if err != nil {
			return chosen, fault.New(fault.LocalDisks, "%w", err).
				Fix("see why in the logs of cloud-init or the guest agent, or stop them from managing the temp disk")
		}
		return chosen, nil
	})
}

// format marks the device first. mkfs writes the label last, and what it leaves at a power cut would pass for data.
func format(ctx context.Context, device string) error {
	size, err := writeMark(device, unfinishedMark)
	if err != nil {
		return err
	}
	// A discard would take the mark too.
	if err := host.RunTool(ctx, "mkfs.ext4", "-q", "-F", "-b", "4096", "-m", "0", "-E", "nodiscard", "-L", ownName,
		device, fmt.Sprint((size-tail)>>10, "k")); err != nil {
		return err
	}
	_, err = writeMark(device, "")
	return err
}

// writeMark sets or clears the mark. Setting it also clears the headers of what the agent had there before.
func writeMark(path, mark string) (size int64, err error) {
	// On a block device, O_EXCL fails if it is mounted or held.
	device, err := os.OpenFile(path, os.O_WRONLY|os.O_EXCL, 0)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, device.Sync(), device.Close()) }()
	if size, err = device.Seek(0, io.SeekEnd); err != nil {
		return 0, err
	}
	padded := append([]byte(mark), make([]byte, block-len(mark))...)
	if _, err = device.WriteAt(padded, size-tail); err != nil || mark == "" {
		return size, err
	}
	if err = device.Sync(); err == nil {
		_, err = device.WriteAt(make([]byte, 2*block), 0)
	}
	return size, err
}
