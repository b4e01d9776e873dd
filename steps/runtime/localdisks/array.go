package localdisks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// oneDevice stripes several disks, and says what the result holds.
func oneDevice(ctx context.Context, log logrus.FieldLogger, chosen choice) (device string, holds kind, err error) {
	first, devices := chosen.disks[0], chosen.devices()
	if len(devices) == 1 && first.kind != ownArrayMember {
		return devices[0], first.kind, nil
	}
	if !chosen.whole || runningArray(first) == "" {
		// udev may have begun to assemble one.
		if err := stopArrays(ctx, chosen.disks); err != nil {
			return "", foreign, err
		}
		const name = "/dev/md/" + ownName
		switch {
		case chosen.whole:
			err = mdadm(ctx, append([]string{"--assemble", name, "--config=none"}, devices...)...)
		case len(devices) == 1:
			return devices[0], unfinished, nil
		default:
			log.Infof("striping %s", strings.Join(devices, ", "))
			err = mdadm(ctx, append([]string{
				"--create", name, "--run", "--level=0", "--metadata=1.2", "--homehost=any", "--name=" + ownName,
				fmt.Sprint("--raid-devices=", len(devices)),
			}, devices...)...)
		}
	}
	switch device = runningArray(first); {
	case err != nil:
		return "", foreign, err
	case device == "":
		return "", foreign, fmt.Errorf("mdadm has not started the array of %s", strings.Join(devices, ", "))
	case !chosen.whole:
		return device, unfinished, nil
	}
	found, err := inspectDevice(device)
	return device, found.kind, err
}

// runningArray asks the kernel which array has the disk. Its link in /dev/md may come late, or get a suffix.
func runningArray(member disk) string {
	var this machine
	for _, holder := range this.list("/sys/block/" + member.name + "/holders") {
		if state := this.read("/sys/block/" + holder + "/md/array_state"); state != "" && state != "inactive" {
			return "/dev/" + holder
		}
	}
	return ""
}

func stopArrays(ctx context.Context, members []disk) error {
	var arrays []string
	for _, member := range members {
		arrays = append(arrays, member.holders...)
	}
	for _, array := range slices.Compact(slices.Sorted(slices.Values(arrays))) {
		if err := mdadm(ctx, "--stop", "/dev/"+array); err != nil {
			return err
		}
	}
	return nil
}

func mdadm(ctx context.Context, args ...string) error {
	if err := host.RunTool(ctx, "mdadm", args...); err != nil {
		return fault.New(fault.LocalDisks, "cannot stripe the local disks: %w", err).
			Fix("the image needs mdadm, and the kernel's raid0 module")
	}
	return nil
}
