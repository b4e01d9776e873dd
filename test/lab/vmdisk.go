//go:build linux

package lab

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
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
