package localdisks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

// vm lays /sys and /dev out in a folder, with files for disks.
type vm struct {
	*testing.T
	machine
	minors map[string]int
}

const localNVMe, remoteNVMe = "Microsoft NVMe Direct Disk v2           \n", "MSFT NVMe Accelerator v1.0\n"

func (v *vm) file(path, content string) {
	check(v, os.MkdirAll(filepath.Dir(v.root+path), 0o755))
	check(v, os.WriteFile(v.root+path, []byte(content), 0o644))
}

func (v *vm) link(path, target string) {
	check(v, os.MkdirAll(filepath.Dir(v.root+path), 0o755))
	check(v, os.Symlink(v.root+target, v.root+path))
}

func (v *vm) device(name, dir string) {
	v.minors[name] = len(v.minors)
	v.file(dir+"/dev", fmt.Sprint("8:", v.minors[name], "\n"))
	v.link("/sys/class/block/"+name, dir)
	newImage(v, v.root+"/dev/"+name)
}

func (v *vm) disk(name, model string, fillings ...filling) {
	v.device(name, "/sys/block/"+name)
	v.file("/sys/block/"+name+"/device/model", model)
	for _, fill := range fillings {
		fill(v.T, v.root+"/dev/"+name)
	}
}

func (v *vm) tempDisk(fillings ...filling) {
	v.disk("sdb", "Virtual Disk    \n", fillings...)
	v.link("/dev/disk/cloud/azure_resource", "/dev/sdb")
}

// partitionedTempDisk is how Azure hands one over, and how cloud-init leaves it.
func (v *vm) partitionedTempDisk() {
	v.tempDisk(bytesAt(510, []byte{0x55, 0xaa}))
	v.device("sdb1", "/sys/block/sdb/sdb1")
	v.file("/sys/block/sdb/sdb1/partition", "1\n")
}

func (v *vm) array(name string, members ...string) {
	v.device(name, "/sys/block/"+name)
	for _, member := range members {
		v.link("/sys/block/"+member+"/holders/"+name, "/sys/block/"+name)
	}
}

func (v *vm) mount(device, at, fileSystem string) {
	v.mounts = append(v.mounts, &mountinfo.Info{
		Major: 8, Minor: v.minors[device], Root: "/", Mountpoint: at, FSType: fileSystem, Options: "rw,relatime",
	})
}

func (v *vm) outcome() string {
	disks, err := v.survey()
	check(v, err)
	switch chosen, err := choose(disks); {
	case err != nil:
		return "wait: " + err.Error()
	case chosen.sharedAt != "":
		return "share " + chosen.sharedAt
	case len(chosen.disks) == 0:
		return chosen.whyNone()
	case chosen.whole:
		return "keep " + strings.Join(chosen.devices(), " ")
	default:
		return "format " + strings.Join(chosen.devices(), " ")
	}
}

func TestChoice(t *testing.T) {
	const (
		none      = "this VM has no local disk"
		fstabLine = "/dev/disk/cloud/azure_resource-part1 /mnt auto defaults,nofail,comment=cloudconfig 0 2\n"
	)
	waitFor := func(who string) string {
		return "wait: the temp disk sdb is left to " + who + ", and is not mounted yet"
	}
	data, ofTwo := bytesAt(0, []byte("data")), member("any:"+ownName, 1, 2)
	for _, c := range []struct {
		name, want string
		setUp      func(*vm)
	}{
		{"only remote disks, all blank", none, func(*vm) {}},
		{"a link that leads to a remote NVMe disk", none, func(v *vm) { v.link("/dev/disk/azure/resource", "/dev/nvme0n2") }},
		{"a remote disk with the agent's label", none, func(v *vm) { v.disk("nvme0n3", remoteNVMe, formatted) }},
		{"a path of a multipath disk", none, func(v *vm) { v.file("/sys/block/nvme1c1n1/device/model", localNVMe) }},

		{"blank NVMe disks, before the temp disk", "format /dev/nvme1n1 /dev/nvme2n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe)
			v.disk("nvme2n1", "Microsoft NVMe Direct Disk\n")
			v.partitionedTempDisk()
			v.file("/etc/fstab", fstabLine)
		}},
		{"one of them has data", "format /dev/nvme2n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe, data)
			v.disk("nvme2n1", localNVMe)
		}},
		{"none is free", "no local disk is free: nvme1n1 holds data that is not the agent's, nvme2n1 is in use", func(v *vm) {
			v.disk("nvme1n1", localNVMe, data)
			v.mount("nvme1n1", "/database", "xfs")
			v.disk("nvme2n1", localNVMe)
			v.array("dm-0", "nvme2n1")
		}},
		{"the agent's file system, and a new disk", "keep /dev/nvme2n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe)
			v.disk("nvme2n1", localNVMe, formatted)
		}},
		{"the agent's array, assembled by udev", "keep /dev/nvme1n1 /dev/nvme3n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe, ofTwo)
			v.disk("nvme2n1", localNVMe)
			v.disk("nvme3n1", localNVMe, ofTwo)
			v.array("md127", "nvme1n1", "nvme3n1")
		}},
		{"an array that has lost a disk", "format /dev/nvme1n1 /dev/nvme2n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe, ofTwo)
			v.disk("nvme2n1", localNVMe)
		}},
		{"halves of two arrays", "format /dev/nvme1n1 /dev/nvme2n1", func(v *vm) {
			v.disk("nvme1n1", localNVMe, ofTwo)
			v.disk("nvme2n1", localNVMe, member(ownName, 2, 2))
		}},
		{"azure-ephemeral-disk-setup's array", "share /mnt", func(v *vm) {
			v.disk("nvme1n1", localNVMe, member("azure-ephemeral-md", 1, 1))
			v.array("md127", "nvme1n1")
			v.link(scratchLink, "/dev/md127")
			v.mount("md127", "/mnt", "xfs")
		}},

		{"a temp disk that cloud-init has mounted", "share /mnt", func(v *vm) {
			v.partitionedTempDisk()
			v.mount("sdb1", "/mnt", "ext4")
		}},
		{"one that is mounted as NTFS", "no local disk is free: sdb holds data that is not the agent's", func(v *vm) {
			v.partitionedTempDisk()
			v.mount("sdb1", "/mnt", "ntfs3")
		}},
		{"one that is containerd's already", "no local disk is free: sdb holds data that is not the agent's", func(v *vm) {
			v.partitionedTempDisk()
			v.mount("sdb1", ContainerdDir, "ext4")
		}},
		{"one that fstab names", waitFor("/etc/fstab"), func(v *vm) {
			v.tempDisk()
			v.file("/etc/fstab", fstabLine)
		}},
		{"one that fstab names by its UUID", waitFor("/etc/fstab"), func(v *vm) {
			v.partitionedTempDisk()
			v.link("/dev/disk/by-uuid/1234", "/dev/sdb1")
			v.file("/etc/fstab", "UUID=1234 /mnt ext4 nofail 0 2\n")
		}},
		{"fstab names one that this size lacks", none, func(v *vm) { v.file("/etc/fstab", fstabLine) }},
		{"a blank one, while cloud-init works", waitFor("cloud-init"), func(v *vm) {
			v.tempDisk()
			v.file("/run/cloud-init/status.json", `{"v1": {"modules-config": {"finished": null}}}`)
		}},
		{"a blank one that is the guest agent's", waitFor("the Azure guest agent"), func(v *vm) {
			v.tempDisk()
			v.file("/etc/waagent.conf", "ResourceDisk.Format=y\n")
		}},
		{"a blank one that nobody wants", "format /dev/sdb", func(v *vm) {
			v.tempDisk()
			v.file("/run/cloud-init/status.json", `{"v1": {"modules-config": {"finished": 12.5}}}`)
			v.file("/etc/waagent.conf", "# ResourceDisk.Format=y\nResourceDisk.Format=n\n")
			v.file("/etc/fstab", "#"+fstabLine)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := &vm{T: t, machine: machine{root: t.TempDir()}, minors: map[string]int{}}
			v.disk("nvme0n2", remoteNVMe)
			v.disk("sdc", "Virtual Disk    \n")
			c.setUp(v)
			if got := v.outcome(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
