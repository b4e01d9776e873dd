//go:build linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

const (
	cseMarker = "/opt/azure/containers/provision.complete"
	cseLog    = "/var/log/cluster-provision.log"

	cseUnit = `[Unit]
ConditionPathExists=/usr/local/bin/kubelet
[Service]
Restart=always
EnvironmentFile=/etc/default/kubelet
ExecStartPre=/bin/bash /opt/azure/containers/kubelet.sh
ExecStart=/usr/local/bin/kubelet \
        --node-labels="${KUBELET_NODE_LABELS}" \
        $KUBELET_CONFIG
[Install]
WantedBy=multi-user.target
`
	cseKubeconfig = `apiVersion: v1
kind: Config
clusters:
- {name: local, cluster: {certificate-authority: /etc/kubernetes/certs/ca.crt, server: "` + lab.APIServer + `"}}
users:
- name: client
  user: {client-certificate: /etc/kubernetes/certs/client.crt, client-key: /etc/kubernetes/certs/client.key}
contexts:
- {name: local, context: {cluster: local, user: client}}
current-context: local
#EOF
`
)

// cloudInitFile is one of the files that aks-engine's cloud-init writes.
type cloudInitFile struct{ path, content string }

// aksEngineFiles lists a worker's files in cloud-init's order, all but the signal for azure.json.
func aksEngineFiles(w worker, client lab.KeyPair) []cloudInitFile {
	flags := strings.Join([]string{
		"--anonymous-auth=false", "--authentication-token-webhook=true", "--authorization-mode=Webhook",
		"--cgroup-driver=systemd",
		"--client-ca-file=/etc/kubernetes/certs/ca.crt", "--cloud-provider=external", "--cluster-dns=10.0.0.10",
		"--container-runtime-endpoint=unix:///run/containerd/containerd.sock", "--eviction-hard=memory.available<10Mi",
		"--fail-swap-on=false", "--kubeconfig=/var/lib/kubelet/kubeconfig", "--max-pods=30", "--node-ip=" + w.IP,
		"--pod-manifest-path=/etc/kubernetes/manifests", "--tls-cert-file=/etc/kubernetes/certs/kubeletserver.crt",
		"--tls-private-key-file=/etc/kubernetes/certs/kubeletserver.key",
	}, " ")
	return []cloudInitFile{
		{"/etc/systemd/system/kubelet.service", cseUnit},
		{"/etc/sysctl.d/11-aks-engine.conf", "net.core.somaxconn = 16384\n#EOF\n"},
		{"/etc/kubernetes/certs/ca.crt", strings.ReplaceAll(w.cluster.CA, "\n", "\r\n")},
		{"/etc/kubernetes/certs/client.crt", client.Cert},
		{"/var/lib/kubelet/kubeconfig", cseKubeconfig},
		{"/etc/default/kubelet", "KUBELET_CONFIG=" + flags +
			"\nKUBELET_NODE_LABELS=kubernetes.azure.com/role=agent,agentpool=pool1\n#EOF\n"},
		{"/opt/azure/containers/kubelet.sh", "#!/bin/bash\nmkdir -p /var/lib/cni\n#EOF\n"},
	}
}

func TestAnAKSEngineNodeTurnsReadyFromFilesThatArriveLate(t *testing.T) {
	t.Parallel()
	cluster := lab.Shared(t)
	w := worker{Node: cluster.NewAgentNode(t, lab.NodeOptions{}), cluster: cluster, secret: rand.Text()}
	w.Boot(t)
	client := cluster.NodeCertificate(t, w.Name)
	extension := fmt.Sprintf("ADMINUSER=root CONTAINER_RUNTIME=containerd KUBELET_PRIVATE_KEY=%s "+
		"KUBERNETES_VERSION=%s NETWORK_PLUGIN=kubenet "+
		"SERVICE_PRINCIPAL_CLIENT_ID=client SERVICE_PRINCIPAL_CLIENT_SECRET='%s' TENANT_ID=tenant "+
		"/usr/bin/nohup agent run --from-cse",
		base64.StdEncoding.EncodeToString([]byte(client.Key)), lab.KubernetesVersion, w.secret)
	run := func(flags string) lab.Result { return w.ExecInput(t, extension+" "+flags, "bash") }
	appendTo := func(path, text string) {
		if result := w.ExecInput(t, text, "sh", "-ec", `mkdir -p "${1%/*}"; cat >> "$1"`, "sh", path); result.ExitCode != 0 {
			t.Fatal(result)
		}
	}

	var result lab.Result
	briefly(time.Second, func(timeout string) bool {
		result = run("--timeout " + timeout)
		return result.ExitCode == 6
	})
	if result.ExitCode != 6 || !strings.Contains(result.Stderr, "/etc/default/kubelet does not exist") {
		t.Fatalf("with no files: %v", result)
	}

	w.ExecInput(t, "("+extension+"; echo exit $?) </dev/null >"+cseLog+" 2>&1 &", "bash")
	logged := func(text string) {
		lab.Eventually(t, "the agent's log", func() error {
			if log := w.Exec(t, "cat", cseLog).Stdout; !strings.Contains(log, text) {
				return fmt.Errorf("no %q in:\n%s", text, log)
			}
			return nil
		})
	}
	logged("waiting for cloud-init")
	appendTo("/etc/kubernetes/azure.json", "#EOF\n")
	files := aksEngineFiles(w, client)
	for _, file := range files {
		appendTo(file.path, file.content[:len(file.content)/2])
	}
	for _, file := range files {
		if w.Exists(t, cseMarker) || w.Exists(t, "/etc/kubernetes/certs/client.key") {
			t.Fatalf("the agent did not wait for %s:\n%s", file.path, w.ReadFile(t, cseLog))
		}
		appendTo(file.path, file.content[len(file.content)/2:])
	}
	logged("\nexit ")
	log := w.ReadFile(t, cseLog)
	w.assertNoSecretIn(t, "the log", log)
	if !strings.HasSuffix(log, "\nexit 0\n") || !w.Exists(t, cseMarker) {
		t.Fatalf("no success, or no %s:\n%s", cseMarker, log)
	}

	if labels := cluster.WaitReady(t, w.Node).Labels; labels["agentpool"] != "pool1" {
		t.Errorf("the node's labels are %v", labels)
	}
	args := w.kubeletArgs(t)
	if !slices.Contains(args, "--eviction-hard=memory.available<10Mi") || slices.ContainsFunc(args, isConfigFlag) {
		t.Errorf("kubelet does not have just the operator's flags: %q", args)
	}
	if !strings.Contains(w.ReadFile(t, "/etc/kubernetes/azure.json"), w.secret) {
		t.Error("azure.json lacks the secret")
	}
	if got := w.Shell(t, "cat /proc/sys/net/core/somaxconn; systemctl is-enabled kubelet"); got != "16384\nenabled\n" {
		t.Errorf("the sysctl, and kubelet's start at boot: %q", got)
	}
	for _, file := range files {
		if w.ReadFile(t, file.path) != file.content {
			t.Errorf("%s was edited", file.path)
		}
	}
	w.assertUntouchedBy(t, "a second run", func() {
		if result := run(""); result.ExitCode != 0 {
			t.Errorf("the second run: %v", result)
		}
	}, "/var/lib/azure-node-agent")

	// Kubelet is the judge of its flags, and a failure leaves no marker.
	w.Shell(t, "sed -i 's/--max-pods=/--max-pod=/' /etc/default/kubelet; systemctl stop kubelet; rm "+cseMarker)
	if result := run(""); result.ExitCode != 34 || w.Exists(t, cseMarker) {
		t.Errorf("with a flag that kubelet refuses, want exit 34 and no marker: %v", result)
	}
}

func isConfigFlag(arg string) bool { return strings.HasPrefix(arg, "--config") }
