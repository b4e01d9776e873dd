//go:build linux

package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// kubeadmNode is one that the real kubeadm has joined under a name of its own, and that has the agent installed.
func kubeadmNode(t *testing.T, files map[string]string) twin {
	t.Helper()
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true, Daemon: true})
	for path, content := range files {
		j.WriteFile(t, path, content)
	}
	j.Boot(t)
	n := twin{j, joinInput{nodeName: "old-" + j.Name}, func(text string) string { return text }}
	j.Run(t, "systemctl", "start", "containerd")
	j.Run(t, append([]string{"kubeadm", "join"},
		j.pasted("--node-name", n.nodeName(), "--ignore-preflight-errors=all")...)...)
	j.deleteToken(t)
	return n
}

// identity changes if the Node is made anew, or kubelet gets another certificate.
func (n twin) identity(t *testing.T) string {
	t.Helper()
	return string(n.readyNode(t).UID) + n.Shell(t, "sha256sum "+kubeletClientPEM)
}

// kubeletFiles lists what starts kubelet, and what kubeadm wrote.
func (n twin) kubeletFiles(t *testing.T) string {
	t.Helper()
	return n.Shell(t, `find /etc/kubernetes /etc/default /etc/systemd /var/lib/kubelet/config.yaml \
		\( -type l -print -o -type f -printf '%m ' -exec sha256sum {} \; \) | sort`)
}

// assertSame leaves out what the agent says of itself, and the keys that start as one of except does.
func assertSame(t *testing.T, before, after map[string]string, except ...string) {
	t.Helper()
	except = append(except, "annotations.azure-node-agent/", "conditions.NodeConfigApplied", "conditions.VMEventScheduled")
	// Two names of one socket.
	for _, values := range []map[string]string{before, after} {
		const key = "kubelet.containerRuntimeEndpoint"
		values[key] = strings.Replace(values[key], "/var/run/", "/run/", 1)
	}
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		isExcepted := slices.ContainsFunc(except, func(start string) bool { return strings.HasPrefix(key, start) })
		if before[key] != after[key] && !isExcepted {
			t.Errorf("%s was %q, and is %q", key, before[key], after[key])
		}
	}
}

func TestTakeoverOfAPlainNode(t *testing.T) {
	t.Parallel()
	n := kubeadmNode(t, nil)
	before, identity := n.outcome(t), n.identity(t)
	n.run(t, "--discovery-file", kubeadmKubeconfig)
	assertSame(t, before, n.outcome(t), "kubelet.tls", "kubelet.shutdownGracePeriod", "kubelet.authentication.x509")
	if n.Exists(t, "/etc/kubernetes/azure.json") {
		t.Error("the takeover wrote azure.json")
	}
	n.Run(t, "rm", "/etc/kubernetes/takeover.json")
	pid := n.MainPID(t, "kubelet")
	n.run(t, "--discovery-file", kubeadmKubeconfig)
	if n.identity(t) != identity || n.MainPID(t, "kubelet") != pid {
		t.Error("the Node, its certificate or its kubelet is another")
	}
}

// The subtests follow one node.
func TestTakeover(t *testing.T) {
	t.Parallel()
	manual := shellBlocks(t, "migrating-from-kubeadm.md")
	n := kubeadmNode(t, map[string]string{
		"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--max-pods 77 --kube-reserved=cpu=100m,memory=64Mi " +
			"--node-labels=team=blue --eviction-hard=memory.available<90Mi --config-dir=/etc/kubernetes/kubelet.conf.d\n" +
			"OWN='a b'\n",
		"/etc/kubernetes/kubelet.conf.d/10-own.conf": "apiVersion: kubelet.config.k8s.io/v1beta1\n" +
			"kind: KubeletConfiguration\npodPidsLimit: 4321\n",
	})
	n.Shell(t, "echo 'serializeImagePulls: false' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet")
	before, identity, files := n.outcome(t), n.identity(t), n.kubeletFiles(t)
	assertKubeadms := func(t *testing.T) {
		t.Helper()
		assertSame(t, before, n.outcome(t))
		if now := n.kubeletFiles(t); now != files {
			t.Errorf("the files were\n%s\nand are\n%s", files, now)
		}
		if n.identity(t) != identity ||
			!strings.Contains(n.Run(t, "systemctl", "status", "-l", "kubelet"), kubeadmKubeconfig) {
			t.Error("kubeadm's kubelet does not run with its certificate")
		}
	}

	t.Run("it refuses to drop a setting", func(t *testing.T) {
		pid := n.MainPID(t, "kubelet")
		n.refused(t, "", []string{"--discovery-file", kubeadmKubeconfig}, 2, "--max-pods=77", "--kube-reserved cpu=100m",
			"--config-dir", "--node-labels team=blue", "serializeImagePulls=false", "agent config import")
		if assertKubeadms(t); n.MainPID(t, "kubelet") != pid {
			t.Error("kubelet has restarted")
		}
	})

	imported := n.Run(t, "agent", "config", "import")
	t.Log(imported)
	n.WriteFile(t, "/root/imported.yaml", imported)
	takeOver := []string{"--config", "/root/imported.yaml", "--config", lab.ConfigDir + "/config.d"}

	t.Run("one that fails is rolled back", func(t *testing.T) {
		n.refused(t, "kubelet: {flags: {--root-dir: /proc/none}}", takeOver, 34)
		assertKubeadms(t)
	})

	t.Run("the certificate stays until another works", func(t *testing.T) {
		n.newToken(t)
		n.refused(t, "node: {name: new-"+n.Name+"}\nkubelet: {flags: {--root-dir: /proc/none}}",
			append(takeOver, "--tls-bootstrap-token", n.token), 34)
		if slices.Contains(n.askers(t), "agent") {
			t.Error("the agent asked for a certificate, whose key the undo would delete")
		}
		assertKubeadms(t)
	})

	t.Run("the imported config changes nothing", func(t *testing.T) {
		n.Shell(t, strings.Replace(manual[2], " --dry-run", " --config "+lab.ConfigDir+"/config.d --dry-run", 1)+manual[3])
		assertSame(t, before, n.outcome(t))
		if n.identity(t) != identity || !strings.Contains(n.ReadFile(t, "/etc/default/kubelet"), "azure-node-agent") {
			t.Error("the agent's kubelet does not run with kubeadm's certificate")
		}
		n.assertRunChangesNothing(t)
		n.Shell(t, "grep -z '^OWN=a b$' /proc/$(pgrep -x kubelet)/environ; test ! -e /etc/systemd/journald.conf.d")
	})

	t.Run("a rollback gives the node back", func(t *testing.T) {
		n.Shell(t, manual[4])
		assertKubeadms(t)
		n.Reboot(t)
		untilOutput(t, n.Node, "agent status || true", "kubeadm")
		assertKubeadms(t)
		n.Run(t, "kubeadm", "upgrade", "node", "phase", "kubelet-config", "--dry-run")
	})
}
