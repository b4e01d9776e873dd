//go:build linux

package lab

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed scripts/kernel.sh
var kernelScript string

// cloudKernel returns the folder that kernel.sh makes from Debian's cloud kernel.
func cloudKernel(t TB) string {
	t.Helper()
	image := Debian12.image(t)
	recipe := sha256.Sum256([]byte(string(Debian12) + kernelScript))
	path, err := cached(fmt.Sprintf("kernel-%x", recipe[:4]), func(dir string) error {
		InstallTool(t, "mmdebstrap", "mmdebstrap", "debian-archive-keyring")
		InstallTool(t, "depmod", "kmod")
		args := []string{"--mount", "sh", "-c", kernelScript, "lab-kernel", dir, image, string(Debian12), Debian12.sources()}
		_, err := output(exec.Command("unshare", args...))
		return err
	})
	must(t, err, "fetch the kernel")
	return path
}

// writeDiskImage puts a stopped node's files and the kernel's modules in an ext4 image.
func (n *Node) writeDiskImage(t TB, kernel, path string) {
	t.Helper()
	InstallTool(t, "mkfs.ext4", "e2fsprogs")
	const script = `mount -t overlay -o "ro,lowerdir=$1" overlay root
		mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=1 -d root "$2" 4G`
	layers := strings.Join([]string{"disk/upper", "lower", filepath.Join(kernel, "layer"), n.image}, ":")
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", script, "lab-disk", layers, path)
	cmd.Dir = n.dir
	_, err := output(cmd)
	must(t, err, "make the VM's disk")
}

// Bus is how a VM reaches a Disk.
type Bus int

// A SCSI disk has the model of Azure's, and shows once the guest has loaded virtio_scsi and sd_mod. qemu cannot give an
// NVMe disk a model.
const (
	NVMe Bus = iota
	SCSI
)

// Disk is a VM's block device beside its OS disk.
type Disk struct {
	// Serial is its serial number, by which the guest can find it.
	Serial string
	Bus    Bus
	// Path is the file on this machine that holds its bytes.
	Path string
}

// NewDisk makes a blank disk, or blanks the one with that serial number. It is not attached yet.
func (vm *VM) NewDisk(t TB, serial string, bus Bus, size int64) Disk {
	t.Helper()
	disk := Disk{Serial: serial, Bus: bus, Path: vm.path(serial + ".disk")}
	must(t, os.WriteFile(disk.Path, nil, 0o600), "make a disk")
	must(t, os.Truncate(disk.Path, size), "give a disk its size")
	return disk
}

func diskArguments(disks []Disk) (args []string) {
	for _, disk := range disks {
		device := "nvme"
		if disk.Bus == SCSI {
			args = append(args, "-device", "virtio-scsi-pci,id=bus-"+disk.Serial)
			device = "scsi-hd,vendor=Msft,product=Virtual Disk,bus=bus-" + disk.Serial + ".0"
		}
		args = append(args, "-drive", "if=none,format=raw,cache=unsafe,id="+disk.Serial+",file="+disk.Path,
			"-device", device+",drive="+disk.Serial+",serial="+disk.Serial)
	}
	return args
}

// DiskTools returns a folder with the files of mdadm and e2fsprogs, which a node's image lacks.
func DiskTools(t TB) string {
	t.Helper()
	return Debian12.unpack(t, "mdadm", "e2fsprogs", "libext2fs2")
}
