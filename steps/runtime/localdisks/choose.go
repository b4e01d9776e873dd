package localdisks

import (
	"fmt"
	"slices"
	"strings"
)

// choice is where the data goes. With neither a folder nor disks, it stays on the OS disk.
type choice struct {
	// sharedAt is a file system of the image's, in which the agent gets a folder.
	sharedAt string
	disks    []disk
	// whole says that the disks hold the agent's file system or all of its array.
	whole bool
	// leftAlone says why each of the other disks is of no use.
	leftAlone []string
}

// choose prefers the NVMe disks, which are larger and faster. Its error is a reason to look again later.
func choose(all []disk) (chosen choice, _ error) {
	for _, isTemp := range []bool{false, true} {
		var usable []disk
		for _, d := range all {
			switch {
			case d.isTemp != isTemp:
			case d.sharedAt != "":
				return choice{sharedAt: d.sharedAt}, nil
			case d.awaited != "":
				return chosen, fmt.Errorf("the temp disk %s is left to %s, and is not mounted yet", d.name, d.awaited)
			case d.kind == foreign:
				chosen.leftAlone = append(chosen.leftAlone, d.name+" holds data that is not the agent's")
			case d.inUse && d.kind != ownArrayMember:
				chosen.leftAlone = append(chosen.leftAlone, d.name+" is in use")
			default:
				usable = append(usable, d)
			}
		}
		if len(usable) > 0 {
			chosen.disks, chosen.whole = amongUsable(usable)
			return chosen, nil
		}
	}
	return chosen, nil
}

// amongUsable keeps what is whole. An array that has lost a disk has lost its data, and is made anew from all.
func amongUsable(usable []disk) (_ []disk, whole bool) {
	for _, d := range usable {
		members := slices.DeleteFunc(slices.Clone(usable), func(other disk) bool { return other.content != d.content })
		switch {
		case d.kind == ownFileSystem:
			return []disk{d}, true
		case d.kind == ownArrayMember && len(members) == d.arraySize:
			return members, true
		}
	}
	return usable, false
}

func (c choice) devices() (paths []string) {
	for _, d := range c.disks {
		paths = append(paths, "/dev/"+d.name)
	}
	return paths
}

func (c choice) whyNone() string {
	if len(c.leftAlone) == 0 {
		return "this VM has no local disk"
	}
	return "no local disk is free: " + strings.Join(c.leftAlone, ", ")
}
