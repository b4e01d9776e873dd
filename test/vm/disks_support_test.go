//go:build linux

package vm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/vm/internal/guest"
)

const disksUnit = "azure-node-agent-disks"

// newDiskMachine has the manual's config for local disks, and the programs that it asks of an image.
func newDiskMachine(t *testing.T, identity preparation, cloudConfig string) *machine {
	t.Helper()
	page := must.Value(os.ReadFile(lab.RepoPath(t, "docs/local-disks.md")))
	layer := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1]
	return newMachine(t, func(t *testing.T, m *machine) {
		t.Helper()
		identity(t, m)
		m.node.WriteFile(t, lab.ConfigDir+"/config.d/10-disks.yaml", string(layer))
		m.node.WriteFile(t, "/etc/cloud/cloud.cfg.d/99-disks.cfg", cloudConfig)
		m.node.CopyFile(t, "testdata/azure-disks.sh", "/lab/vm/azure-disks.sh")
		const libraries = "/lib/x86_64-linux-gnu/"
		for _, path := range []string{
			"/sbin/mdadm", "/sbin/mkfs.ext4", "/etc/mke2fs.conf", libraries + "libext2fs.so.2", libraries + "libe2p.so.2",
		} {
			m.node.CopyFile(t, lab.DiskTools(t)+path, path)
			m.node.Run(t, "chmod", "755", path)
		}
	}, asCustomData)
}

func (m *machine) powerOnWithDisks(t *testing.T) {
	t.Helper()
	m.powerOn(t)
	m.shell(t, fmt.Sprint("sh -e /lab/vm/azure-disks.sh ", len(m.vm.Disks)))
}

// firstBoot begins by preloading a container image, as the making of a VM's image would.
func (m *machine) firstBoot(t *testing.T) {
	t.Helper()
	m.powerOnWithDisks(t)
	m.shell(t, `containerd >/dev/null 2>&1 &
		until ctr --namespace k8s.io images import /lab/busybox.tar; do kill -0 $!; sleep 1; done
		kill $!; wait`)
	m.startSystemd(t)
	m.awaitConvergence(t)
}

func (m *machine) bootWithoutDaemon(t *testing.T, beforeSystemd string) {
	t.Helper()
	m.powerOnWithDisks(t)
	m.maskDaemon(t)
	m.shell(t, beforeSystemd)
	m.startSystemd(t)
}

func (m *machine) shutDown(t *testing.T) {
	t.Helper()
	m.launch("systemctl poweroff")
	m.await(t, "the shutdown", func() error {
		if m.vm.On() {
			return errors.New("the VM is still on")
		}
		return nil
	})
}

func (m *machine) want(t *testing.T, script, want string) {
	t.Helper()
	if got := m.shell(t, script); got != want {
		t.Errorf("%s\ngot  %q\nwant %q", script, got, want)
	}
}

func (m *machine) awaitShell(t *testing.T, script string) {
	t.Helper()
	m.await(t, script, func() error {
		var outcome guest.Outcome
		if m.call(t, "Shell", script, &outcome); outcome.ExitCode != 0 {
			return errors.New(outcome.Output)
		}
		return nil
	})
}

func digests(t *testing.T, disks []lab.Disk) (lines string) {
	t.Helper()
	for _, disk := range disks {
		lines += fmt.Sprintf("%s %x\n", disk.Serial, sha256.Sum256(must.Value(os.ReadFile(disk.Path))))
	}
	return lines
}

func sameQuantity(a, b string) bool {
	first, firstErr := resource.ParseQuantity(a)
	second, secondErr := resource.ParseQuantity(b)
	return firstErr == nil && secondErr == nil && first.Equal(second)
}
