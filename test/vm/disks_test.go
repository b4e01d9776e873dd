//go:build linux

package vm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

const (
	localSize = 1 << 30
	// witness is a file on the local disks, which tells whether they were kept.
	witness = "/var/log/pods/witness"
)

// TestLocalDisks boots a VM seven times, and so is no part of the short form.
func TestLocalDisks(t *testing.T) {
	t.Parallel()
	t.Run("NVMe", testNVMeDisks)
	t.Run("temp disk", testTempDisk)
}

func testNVMeDisks(t *testing.T) {
	t.Parallel()
	m := newDiskMachine(t, withToken, "")
	others := []lab.Disk{
		m.vm.NewDisk(t, "remote", lab.NVMe, 32<<20), m.vm.NewDisk(t, "data", lab.SCSI, 32<<20),
		m.vm.NewDisk(t, "localtaken", lab.NVMe, 32<<20),
	}
	if err := os.WriteFile(others[2].Path, []byte(strings.Repeat("someone's data. ", 2<<20)), 0o600); err != nil {
		t.Fatal(err)
	}
	untouched := digests(t, others)
	blankLocalDisks := func() {
		m.vm.Disks = append([]lab.Disk{
			m.vm.NewDisk(t, "local1", lab.NVMe, localSize), m.vm.NewDisk(t, "local2", lab.NVMe, localSize),
		}, others...)
	}
	const striped, identity = "/dev/md", "cat /var/lib/kubelet/kubeconfig /var/lib/kubelet/pki/kubelet-client-current.pem"
	var joinedAs string

	inTurn(t, "first boot", func(t *testing.T) {
		blankLocalDisks()
		m.firstBoot(t)
		m.checkOnLocalDisk(t, striped)
		m.checkPod(t, striped)
		m.want(t, "cat /sys/block/md*/md/level /sys/block/md*/md/raid_disks", "raid0\n2")
		// The next boots show that this reaches the OS disk.
		m.update()
		m.awaitConvergence(t)
		m.disableCloudInit(t)
		joinedAs = m.shell(t, "echo kept >"+witness+"; "+identity)
	})
	inTurn(t, "reboot", func(t *testing.T) {
		m.shutDown(t)
		m.bootWithoutDaemon(t, "")
		m.checkInForce(t)
		m.checkOnLocalDisk(t, striped)
		m.want(t, "cat "+witness+"; sync", "kept")
	})
	inTurn(t, "redeploy", func(t *testing.T) {
		m.vm.Cut()
		blankLocalDisks()
		m.bootWithoutDaemon(t, "")
		m.checkInForce(t)
		m.checkOnLocalDisk(t, striped)
		m.checkPod(t, striped)
		if m.shell(t, identity) != joinedAs {
			t.Error("the node has another identity")
		}
		m.shell(t, "test ! -e "+witness+"; agent run --dry-run --exit-code; echo stale >"+witness+"; sync")
	})
	inTurn(t, "reimage", func(t *testing.T) {
		m.vm.Reimage(t)
		m.cluster.Kubectl(t, "delete", "node", m.node.Name)
		m.generation, m.withoutCloudInit = 0, false
		m.firstBoot(t)
		m.checkOnLocalDisk(t, striped)
		m.shell(t, "test ! -e "+witness)
	})
	inTurn(t, "reset", func(t *testing.T) {
		m.cluster.StartPod(t, m.node, "sleep 3600")
		m.shell(t, "agent reset --yes; sync")
		m.want(t, `grep -E 'kubelet|containerd|/var/log|azure-node-agent' /proc/mounts || true
			find /var/lib/kubelet /var/lib/azure-node-agent-* /etc/systemd/system/*-disks.service ! -type d 2>/dev/null || true
			systemctl is-active containerd`, "active")
	})
	m.vm.Cut()
	if now := digests(t, others); now != untouched {
		t.Errorf("a disk that is not the agent's has changed:\n%s\nwas\n%s", now, untouched)
	}
}

// lateMount has cloud-init set the temp disk up in its config stage, by when the daemon is at work.
const lateMount = `cloud_config_modules: [disk_setup, mounts, runcmd]
fs_setup: [{device: /dev/disk/cloud/azure_resource, partition: none, filesystem: ext4, label: cloud-init}]
mounts: [[/dev/disk/cloud/azure_resource, /mnt]]
`

func testTempDisk(t *testing.T) {
	t.Parallel()
	m := newDiskMachine(t, withCertificate, lateMount)

	inTurn(t, "first boot beside cloud-init", func(t *testing.T) {
		m.vm.Disks = []lab.Disk{m.vm.NewDisk(t, "temp", lab.SCSI, localSize)}
		m.firstBoot(t)
		m.checkOnLocalDisk(t, "/dev/sda")
		m.want(t, "blkid --probe --output value --match-tag LABEL /dev/sda; ls /mnt",
			"cloud-init\nazure-node-agent\nlost+found")
		m.disableCloudInit(t)
		m.shell(t, "sync")
	})
	inTurn(t, "no local disk", func(t *testing.T) {
		m.vm.Cut()
		m.vm.Disks = nil
		m.bootWithoutDaemon(t, "")
		m.checkInForce(t)
		m.checkPod(t, "/dev/vda")
		if status := m.shell(t, "agent status || true; sync"); !strings.Contains(status, "this VM has no local disk") {
			t.Errorf("the status does not say why the OS disk is in use:\n%s", status)
		}
	})
	inTurn(t, "disks that cannot be set up", func(t *testing.T) {
		m.vm.Cut()
		m.vm.Disks = []lab.Disk{
			m.vm.NewDisk(t, "local1", lab.NVMe, localSize), m.vm.NewDisk(t, "local2", lab.NVMe, localSize),
		}
		m.bootWithoutDaemon(t, "rm /usr/sbin/mdadm")
		m.awaitShell(t, "systemctl is-failed "+disksUnit)
		m.want(t, "systemctl show --value --property=ExecMainStartTimestampMonotonic kubelet containerd | xargs", "0 0")
		got := m.shell(t, "agent run --output json || echo exit $?")
		if !strings.Contains(got, "exit 78") || !strings.Contains(got, "the image needs mdadm") {
			t.Errorf("want exit 78 and its cause:\n%s", got)
		}
	})
	inTurn(t, "one NVMe disk", func(t *testing.T) {
		m.shell(t, "umount /sys/block/nvme1n1/device/model; agent run")
		m.checkInForce(t)
		m.checkMounts(t, "/dev/nvme0n1")
	})
}

// inTurn is for subtests of which each leaves the VM to the next.
func inTurn(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		t.FailNow()
	}
}

// checkOnLocalDisk also sees that kubelet has never run on the OS disk, where it would have made a folder for pods.
func (m *machine) checkOnLocalDisk(t *testing.T, device string) {
	t.Helper()
	m.checkMounts(t, device)
	m.shell(t, "test ! -e /var/lib/kubelet/os-disk/pods")
}

func (m *machine) checkMounts(t *testing.T, device string) {
	t.Helper()
	for path, want := range map[string]string{
		"/var/lib/containerd": device, "/var/lib/kubelet/pods": device, "/var/log/pods": device,
		"/var/lib/kubelet/kubeconfig": "/dev/vda", "/var/lib/kubelet/config.yaml": "/dev/vda",
		"/var/lib/kubelet/pki": "/dev/vda",
	} {
		if got := m.shell(t, "df --output=source "+path+" | tail -n 1"); !strings.HasPrefix(got, want) {
			t.Errorf("%s is on %s, want %s", path, got, want)
		}
	}
	m.want(t, "findmnt --noheadings --output PROPAGATION /var/lib/kubelet", "shared")
	m.want(t, `ended=$(systemctl show --value --property=ExecMainExitTimestampMonotonic `+disksUnit+`)
		for unit in containerd kubelet; do
			test "$(systemctl show --value --property=ExecMainStartTimestampMonotonic $unit)" -gt "$ended"
		done
		ctr --namespace k8s.io images list --quiet | grep -v sha256`, lab.BusyboxImage)

	size := m.shell(t, "df --output=size /var/lib/kubelet/pods | tail -n 1") + "Ki"
	m.await(t, "the Node's ephemeral storage", func() error {
		got := m.cluster.Kubectl(t, "get", "node", m.node.Name, "--output=jsonpath={.status.capacity.ephemeral-storage}")
		if !sameQuantity(got, size) {
			return fmt.Errorf("it is %s, and the local disk has %s", got, size)
		}
		return nil
	})
}

// checkPod runs the preloaded image. The pod's /etc/hosts is a file in its folder on the node.
func (m *machine) checkPod(t *testing.T, device string) {
	t.Helper()
	if got := m.cluster.RunPod(t, m.node, "/bin/busybox grep /etc/hosts /proc/mounts"); !strings.HasPrefix(got, device) {
		t.Errorf("want the pod's files on %s: %s", device, got)
	}
}
