//go:build linux

package lab

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"azure-node-agent/test/standin"
)

var (
	//go:embed rootfs
	rootfs embed.FS
	//go:embed upstream/kubelet.service
	upstreamUnit string
	//go:embed upstream/10-kubeadm.conf
	upstreamDropIn string
)

// NodeOptions says what a node's image holds. The zero value is kubelet in /usr/local/bin with no unit.
type NodeOptions struct {
	// Name is the host name. Default: node-N.
	Name string
	// Image is the system. Default: Debian12.
	Image Suite
	// Containerd is one of ContainerdVersions, to replace the image's own. runc stays the image's.
	Containerd string
	// ReadOnlyUsr mounts /usr read-only at boot, as Flatcar does. A stopped node's /usr can be written.
	ReadOnlyUsr bool
	// Kubelet is a version. Default: KubernetesVersion.
	Kubelet string
	// UpstreamUnit lays the node out as the Kubernetes packages do: kubelet and kubeadm in /usr/bin,
	// kubelet.service enabled, and kubeadm's drop-in.
	UpstreamUnit bool
	// Daemon leaves the agent's unit enabled, as its package does. Otherwise NewAgentNode and NewWorker
	// disable it, so that only the test runs the agent.
	Daemon bool
	// Programs maps more paths on the node, under /usr or /opt, to programs on this machine.
	Programs map[string]string
}

// Node is a Debian machine with systemd, containerd and cloud-init. Its lifecycle methods and the
// commands of a stopped node must not be called concurrently.
type Node struct {
	Name, IP string
	// VM is what IMDS first says. Its VMID is also the node's DMI product_uuid.
	VM standin.VM
	// IMDS answers this node at IMDSEndpoint.
	IMDS *standin.IMDS

	network *Network
	options NodeOptions
	image   string
	// dir holds the overlay: "lower" is what the lab adds to the image, and "disk" is what the node wrote.
	dir     string
	running *machine
	pods    atomic.Int32
}

// NewNode makes a stopped node that lasts as long as the test.
func (n *Network) NewNode(t TB, options NodeOptions) *Node {
	t.Helper()
	node := n.newNode(t, options)
	if options.UpstreamUnit {
		node.Run(t, "systemctl", "enable", "kubelet")
	}
	return node
}

func (n *Network) newNode(t TB, options NodeOptions) *Node {
	t.Helper()
	number := 9 + n.nodes.Add(1)
	if number > 254 {
		t.Fatalf("lab: the network has no address left")
	}
	node := &Node{
		Name:    cmp.Or(options.Name, fmt.Sprint("node-", number)),
		IP:      fmt.Sprint("192.0.2.", number),
		network: n,
		options: options,
		image:   cmp.Or(options.Image, Debian12).image(t),
	}
	node.VM = standin.NewVM(node.Name, node.IP)
	node.VM.NICs[0].MAC = fmt.Sprintf("02:00:00:00:00:%02x", number)
	node.IMDS = standin.NewIMDS(node.VM)
	n.imds.Store(node.IP, node.IMDS)

	node.dir = newDir(t, node.Name)
	node.writeLowerLayer(t)
	t.Cleanup(func() {
		defer node.Stop(t)
		if t.Failed() && node.running != nil {
			t.Logf("journal of %s:\n%s", node.Name, node.Exec(t, "journalctl", "--no-pager", "--lines=60").Stdout)
		}
	})
	return node
}

func (n *Node) writeLowerLayer(t TB) {
	t.Helper()
	lower := filepath.Join(n.dir, "lower")
	static, err := fs.Sub(rootfs, "rootfs")
	must(t, err, "read the node's files")
	must(t, os.CopyFS(lower, static), "copy the node's files")
	for _, dir := range []string{"root", "disk/upper"} {
		must(t, os.MkdirAll(filepath.Join(n.dir, dir), 0o755), "make the node's disk")
	}
	place := func(path string) string {
		path = filepath.Join(lower, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755), "make a folder")
		return path
	}

	files := map[string]string{
		"/etc/hostname":            n.Name + "\n",
		"/etc/hosts":               "127.0.0.1 localhost\n" + n.IP + " " + n.Name + "\n",
		"/lab/dmi/id/product_uuid": n.VM.VMID + "\n",
		"/lab/busybox.tar":         imageArchive(t, BusyboxImage, n.network.busybox()),
	}
	// A daemon with no config asks IMDS for user data, so every node names the stand-in, however the agent gets there.
	// Without this layer it would ask nobody: the node's DMI data lacks Azure's asset tag.
	files[ConfigDir+"/config.d/00-lab.yaml"] = "imds: {endpoint: " + IMDSEndpoint + "}\n"
	version := cmp.Or(n.options.Kubelet, KubernetesVersion)
	programs := map[string]string{"/usr/local/bin/kubelet": KubernetesBinary(t, version, "kubelet")}
	if n.options.UpstreamUnit {
		files["/usr/lib/systemd/system/kubelet.service"] = upstreamUnit
		files["/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"] = upstreamDropIn
		programs = map[string]string{
			"/usr/bin/kubelet": KubernetesBinary(t, version, "kubelet"),
			"/usr/bin/kubeadm": KubernetesBinary(t, version, "kubeadm"),
		}
	}
	if n.options.Containerd != "" {
		dir := ContainerdDir(t, n.options.Containerd)
		for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
			programs["/usr/bin/"+name] = filepath.Join(dir, name)
		}
	}
	if n.options.Image == Debian13 {
		// There is no ssh-keygen, which this cloud-init counts as a failure. Debian 12's refuses an empty list.
		files["/etc/cloud/cloud.cfg.d/91-lab.cfg"] = "ssh_genkeytypes: []\n"
	}
	if n.options.ReadOnlyUsr {
		files["/lab/read-only-usr"] = ""
	}
	for path, content := range files {
		must(t, os.WriteFile(place(path), []byte(content), 0o644), "write "+path)
	}
	for _, set := range []map[string]string{programs, n.options.Programs} {
		for path, source := range set {
			must(t, linkOrCopy(source, place(path)), "install "+path)
		}
	}
}

// Clone copies a stopped node's disk to a new VM, which has its own name, address and VM ID.
func (n *Node) Clone(t TB) *Node {
	t.Helper()
	if n.running != nil {
		t.Fatalf("lab: stop %s before cloning it", n.Name)
	}
	options := n.options
	options.Name = ""
	clone := n.network.newNode(t, options)
	_, err := output(exec.Command("cp", "--archive", filepath.Join(n.dir, "disk"), clone.dir))
	must(t, err, "copy the disk")
	return clone
}

// ReadFile returns a file's content.
func (n *Node) ReadFile(t TB, path string) string {
	t.Helper()
	return n.Run(t, "cat", path)
}

// Exists reports whether the node has a path.
func (n *Node) Exists(t TB, path string) bool {
	t.Helper()
	return n.Exec(t, "test", "-e", path).ExitCode == 0
}

// WriteFile replaces a file in one step, with mode 0600, and makes its folders.
func (n *Node) WriteFile(t TB, path, content string) {
	t.Helper()
	const script = `mkdir -p "${1%/*}/" && new=$(mktemp "${1%/*}/.labXXXXXX") && cat >"$new" && mv -T "$new" "$1"`
	n.mustSucceed(t, "write "+path, n.ExecInput(t, content, "sh", "-c", script, "sh", path))
}

// CopyFile copies a file of this machine to the node, as WriteFile does.
func (n *Node) CopyFile(t TB, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err, "copy to the node")
	n.WriteFile(t, to, string(data))
}

// InstallDeb installs a package file of this machine with dpkg.
func (n *Node) InstallDeb(t TB, path string) {
	t.Helper()
	n.CopyFile(t, path, "/lab/package.deb")
	n.Shell(t, "dpkg --install /lab/package.deb && rm /lab/package.deb")
}

// SetUserData turns cloud-init on, with this user data in its NoCloud source. Boot does not wait for
// cloud-init; WaitCloudInit does.
func (n *Node) SetUserData(t TB, userData string) {
	t.Helper()
	const seed = "/var/lib/cloud/seed/nocloud/"
	n.WriteFile(t, seed+"user-data", userData)
	n.WriteFile(t, seed+"meta-data", "instance-id: "+n.VM.VMID+"\n")
	n.Run(t, "rm", "-f", "/etc/cloud/cloud-init.disabled")
}

// WaitCloudInit waits until cloud-init has succeeded, and returns what its commands printed.
func (n *Node) WaitCloudInit(t TB) string {
	t.Helper()
	status := n.Exec(t, "cloud-init", "status", "--wait", "--long")
	log := n.Exec(t, "cat", "/var/log/cloud-init-output.log").Stdout
	if status.ExitCode != 0 || !strings.Contains(status.Stdout, "status: done") {
		t.Fatalf("cloud-init on %s: %v\n%s", n.Name, status, log)
	}
	return log
}

// MainPID returns a unit's main process as the node numbers it, or "0".
func (n *Node) MainPID(t TB, unit string) string {
	t.Helper()
	return strings.TrimSpace(n.Run(t, "systemctl", "show", "--property=MainPID", "--value", unit))
}

// Journal returns everything that a unit has logged since this boot.
func (n *Node) Journal(t TB, unit string) string {
	t.Helper()
	n.Run(t, "journalctl", "--sync")
	return n.Run(t, "journalctl", "--boot", "--output=cat", "--unit", unit)
}
