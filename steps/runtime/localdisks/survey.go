package localdisks

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// disk is one that is positively local. No other is so much as opened.
type disk struct {
	content
	// name is the kernel's, such as nvme1n1. It may differ at the next boot.
	name   string
	isTemp bool
	// holders are the devices that are built on it, such as an array.
	holders []string
	// inUse says that it is partitioned, held or mounted.
	inUse bool
	// sharedAt is where the image has mounted it as scratch space.
	sharedAt string
	// awaited, if set, names what is still to format or mount it.
	awaited string
}

// machine reads /sys, /dev and /etc below a root, which tests set.
type machine struct {
	root   string
	mounts mounts
}

var (
	localModels = []string{"Microsoft NVMe Direct Disk", "Microsoft NVMe Direct Disk v2"}
	// Every SCSI disk has this model. Only a link tells the temp disk from the others.
	scsiModel     = "Virtual Disk"
	tempDiskLinks = []string{"/dev/disk/cloud/azure_resource", "/dev/disk/azure/resource"}
)

// scratchLink leads to what azure-ephemeral-disk-setup has made of the NVMe disks.
const scratchLink = "/dev/disk/by-label/AzureEphmDsk"

func (m machine) survey() (disks []disk, _ error) {
	for _, name := range m.list("/sys/block") {
		model := m.read("/sys/block/" + name + "/device/model")
		isTemp := slices.ContainsFunc(tempDiskLinks, func(link string) bool { return m.deviceAt(link) == name })
		isLocal := slices.Contains(localModels, model) || isTemp && model == scsiModel
		// One path of a multipath disk is listed too, and has no device.
		if !isLocal || m.deviceAt("/dev/"+name) == "" {
			continue
		}
		found := disk{name: name, isTemp: isTemp, holders: m.list("/sys/block/" + name + "/holders")}
		family := m.family(name)
		mounted := m.mountsOf(family)
		found.inUse = len(family) > 1 || len(mounted) > 0
		isScratch := isTemp || slices.Contains(family, m.deviceAt(scratchLink))
		if i := slices.IndexFunc(mounted, suitsScratch); isScratch && i >= 0 {
			found.sharedAt = mounted[i].Mountpoint
		}
		var err error
		if found.content, err = inspectDevice(m.root + "/dev/" + name); err != nil {
			return nil, err
		}
		if isTemp && len(mounted) == 0 {
			found.awaited = m.whoMounts(family, found.kind)
		}
		disks = append(disks, found)
	}
	return disks, nil
}

// family is a device, its partitions, and all that is built on them.
func (m machine) family(name string) []string {
	family, dir := []string{name}, "/sys/class/block/"+name
	for _, entry := range m.list(dir) {
		if m.read(dir+"/"+entry+"/partition") != "" {
			family = append(family, m.family(entry)...)
		}
	}
	for _, holder := range m.list(dir + "/holders") {
		family = append(family, m.family(holder)...)
	}
	return family
}

func (m machine) mountsOf(devices []string) (found mounts) {
	for _, device := range devices {
		number := m.read("/sys/class/block/" + device + "/dev")
		for _, mount := range m.mounts {
			if fmt.Sprintf("%d:%d", mount.Major, mount.Minor) == number {
				found = append(found, mount)
			}
		}
	}
	return found
}

var waagentFormats = regexp.MustCompile(`(?mi)^\s*ResourceDisk\.Format\s*=\s*y`)

// whoMounts names what the temp disk is left to, if anything.
func (m machine) whoMounts(family []string, holds kind) string {
	var cloudInit struct {
		V1 struct {
			// Some images have the disk set up as late as this stage.
			Config struct{ Finished float64 } `json:"modules-config"`
		}
	}
	if json.Unmarshal([]byte(m.read("/run/cloud-init/status.json")), &cloudInit) == nil &&
		cloudInit.V1.Config.Finished == 0 && m.read("/run/cloud-init/result.json") == "" {
		return "cloud-init"
	}
	if holds != foreign && holds != blank {
		return ""
	}
	for line := range strings.Lines(m.read("/etc/fstab")) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[2] == "swap" || slices.Contains(strings.Split(fields[3], ","), "noauto") {
			continue
		}
		source := strings.NewReplacer("UUID=", "/dev/disk/by-uuid/", "LABEL=", "/dev/disk/by-label/").Replace(fields[0])
		if slices.Contains(family, m.deviceAt(source)) ||
			slices.ContainsFunc(tempDiskLinks, func(link string) bool { return strings.HasPrefix(source, link+"-part") }) {
			return "/etc/fstab"
		}
	}
	for _, dir := range []string{"/etc", "/oem", "/usr/share/oem"} {
		if settings := m.read(dir + "/waagent.conf"); settings != "" {
			if waagentFormats.MatchString(settings) {
				return "the Azure guest agent"
			}
			break
		}
	}
	return ""
}

// deviceAt returns the kernel's name of the device that a path leads to, or "".
func (m machine) deviceAt(path string) string {
	resolved, err := filepath.EvalSymlinks(m.root + path)
	if err != nil || !strings.HasPrefix(path, "/dev/") {
		return ""
	}
	return filepath.Base(resolved)
}

func (m machine) read(path string) string {
	content, _ := os.ReadFile(m.root + path)
	return strings.TrimSpace(string(content))
}

func (m machine) list(dir string) (names []string) {
	entries, _ := os.ReadDir(m.root + dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func inspectDevice(path string) (content, error) {
	device, err := os.Open(path)
	if err != nil {
		return content{}, err
	}
	defer device.Close()
	size, err := device.Seek(0, io.SeekEnd)
	if err != nil {
		return content{}, err
	}
	return inspect(device, size)
}
