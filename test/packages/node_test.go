//go:build linux

package packages

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// manager is a package manager on a node, as shell commands.
type manager struct {
	format          string
	install, remove string
	programs        map[string]string
}

func TestDebOnANode(t *testing.T) {
	t.Parallel()
	testLifeOfAPackage(t, manager{format: "deb", install: "dpkg --install", remove: "dpkg --purge"})
}

func TestRPMOnANode(t *testing.T) {
	t.Parallel()
	lab.RequireRoot(t)
	lab.InstallTool(t, "rpm", "rpm")
	// The nodes' image has no rpm, so they borrow this machine's, with its own loader and libraries.
	programs := map[string]string{}
	files := run(t, "", `rpm=$(command -v rpm); echo "$rpm" /usr/lib/rpm/{rpmrc,macros}; ldd "$rpm" | grep -o '/[^ ]*'`)
	for file := range strings.FieldsSeq(files) {
		programs["/opt/rpm/"+filepath.Base(file)] = run(t, "", `realpath "$1"`, file)
	}
	const rpm = "RPM_CONFIGDIR=/opt/rpm /opt/rpm/ld-* --library-path /opt/rpm /opt/rpm/rpm --dbpath /var/lib/rpm"
	testLifeOfAPackage(t, manager{
		format: "rpm", install: rpm + " --upgrade", remove: rpm + " --erase", programs: programs,
	})
}

func testLifeOfAPackage(t *testing.T, m manager) {
	cluster := lab.Shared(t)
	node := cluster.NewNode(t, lab.NodeOptions{Programs: m.programs})
	install := func(r *release) {
		t.Helper()
		node.CopyFile(t, r.file(t, m.format), "/root/agent."+m.format)
		node.Shell(t, m.install+" /root/agent."+m.format)
		wantContains(t, "agent version", node.Run(t, "agent", "version"), r.version)
	}
	wantDaemon := func(question, want string) {
		t.Helper()
		lab.Eventually(t, "the daemon to be "+want, func() error {
			if got := strings.TrimSpace(node.Exec(t, "systemctl", question, unit).Stdout); got != want {
				return fmt.Errorf("it is %s", got)
			}
			return nil
		})
	}

	t.Log("bake: installing in a chroot provisions nothing, even with a config in place")
	configure(t, cluster, node)
	install(first)
	wantDaemon("is-enabled", "enabled")
	for _, path := range []string{"/var/lib/azure-node-agent", "/etc/kubernetes/certs"} {
		if node.Exists(t, path) {
			t.Errorf("installing made %s", path)
		}
	}

	t.Log("provision")
	node.Boot(t)
	node.Run(t, "agent", "run")
	cluster.WaitReady(t, node)
	wantDaemon("is-active", "active")
	kubelet, daemon := node.MainPID(t, "kubelet"), node.MainPID(t, unit)
	node.Shell(t, `find /etc/azure-node-agent /etc/kubernetes /etc/default/kubelet /var/lib/kubelet/kubeconfig -type f \
		-exec sha256sum {} + >/root/sums
		touch /var/lib/azure-node-agent/kept`)
	wantUndisturbed := func(by string) {
		t.Helper()
		node.Shell(t, "sha256sum --check --quiet /root/sums; ls /var/lib/azure-node-agent/kept")
		if now := node.MainPID(t, "kubelet"); now != kubelet {
			t.Errorf("%s changed kubelet's PID from %s to %s", by, kubelet, now)
		}
	}

	t.Log("upgrade: only the agent's daemon restarts")
	install(second)
	wantDaemon("is-active", "active")
	wantDaemon("is-enabled", "enabled")
	if node.MainPID(t, unit) == daemon {
		t.Error("the old daemon still runs after the upgrade")
	}
	node.Run(t, "agent", "run", "--dry-run", "--exit-code")
	wantUndisturbed("the upgrade")

	t.Log("remove: the node runs on, across a reboot too")
	node.Shell(t, m.remove+" azure-node-agent")
	wantDaemon("is-active", "inactive")
	if left := node.Shell(t, `find /usr/bin/agent /usr/share/azure-node-agent /usr/share/doc/azure-node-agent \
		/etc/systemd/system/*/`+unit+` 2>/dev/null || true`); left != "" {
		t.Errorf("removal left:\n%s", left)
	}
	wantUndisturbed("the removal")
	node.Reboot(t)
	cluster.WaitReady(t, node)
	wantContains(t, "the pod's log", cluster.RunPod(t, node, "echo still a node"), "still a node")

	t.Log("install on a running system: the daemon waits for the next boot, and stays off if it is turned off")
	kubelet = node.MainPID(t, "kubelet")
	install(first)
	wantDaemon("is-enabled", "enabled")
	wantDaemon("is-active", "inactive")
	node.Run(t, "systemctl", "disable", unit)
	install(second)
	wantDaemon("is-enabled", "disabled")
	wantDaemon("is-active", "inactive")
	wantUndisturbed("installing again")
}

func configure(t *testing.T, cluster *lab.Cluster, node *lab.Node) {
	t.Helper()
	node.CopyFile(t, lab.RepoPath(t, "examples/worker.yaml"), lab.ConfigDir+"/config.yaml")
	client := cluster.NodeCertificate(t, node.Name)
	keys := map[string]string{"ca.crt": cluster.CA, "client.crt": client.Cert, "client.key": client.Key}
	for name, content := range keys {
		node.WriteFile(t, lab.ConfigDir+"/"+name, content)
	}
}
