//go:build linux

package e2e

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"azure-node-agent/test/lab"
)

// The lab node's /k stands for C:\k.
const podKubeconfig = "/k/config"

// copiedAway is a client of a kubeconfig in a folder that holds nothing else.
func copiedAway(t *testing.T, cluster *lab.Cluster, kubeconfig string) *lab.API {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	return cluster.Connect(t, path)
}

func assertSignsInAsNode(t *testing.T, w worker) *lab.API {
	t.Helper()
	client := copiedAway(t, w.cluster, w.ReadFile(t, podKubeconfig))
	user := client.Kubectl(t, "auth", "whoami", "--output=jsonpath={.status.userInfo.username}")
	if user != "system:node:"+w.Name {
		t.Errorf(`C:\k\config signs in as %q`, user)
	}
	return client
}

func TestWindowsKubeconfigWithAReadyCertificate(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.WriteFile(t, lab.ConfigDir+"/config.yaml", workerExample(t, "worker-windows.yaml"))
	w.WriteFile(t, "/imds.json", string(w.VM.Document()))
	w.Run(t, "agent", "run", "--os=windows", "--root=/", "--imds-file=/imds.json",
		"--config="+lab.ConfigDir+"/config.yaml")
	assertSignsInAsNode(t, w)

	lockManifests(t)
	for _, layer := range []string{
		"kubelet: {version: 1.34.3}", "kubelet: {version: 1.20.3}", "cloudProvider: {config: {cloud: AzureStackCloud}}",
	} {
		printed := w.ExecInput(t, layer, "agent", "manifests", "--os=windows", lab.ConfigDir+"/config.yaml", "-",
			"--node-manager-image=registry.invalid/manager:1", "--node-manager-pull-secret=login")
		applied := w.cluster.TryKubectl(t, printed.Stdout,
			"apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
		if applied.ExitCode != 0 || !strings.Contains(applied.Stdout, "daemonset.apps/cloud-node-manager-windows") {
			t.Errorf("with %s: %v\n%v", layer, applied, printed)
		}
	}
}

// A real Linux kubelet does the Windows one's part, on the files that the agent renders.
func TestWindowsKubeconfigFollowsBootstrapAndRotation(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{})
	const config = "/windows.yaml"
	const fromVault = `{keyVault: "https://example.vault.azure.net/secrets/join-token"}`
	j.WriteFile(t, config, j.example(t, "join-token.yaml", fromVault, j.token)+
		"---\nkubelet: {version: 1.34.3}\ndaemon: {resync: 1s}\nimds: {endpoint: "+lab.IMDSEndpoint+"}\n")
	j.Boot(t)
	windows := []string{"--os=windows", "--root=/", "--config=" + config}
	j.run(t, windows...)

	j.Shell(t, "ln -s /k/pki /var/lib/kubelet/pki; systemctl start containerd")
	j.Run(t, "systemd-run", "--unit=stand-in", "/usr/local/bin/kubelet", "--bootstrap-kubeconfig=/k/bootstrap-config",
		"--kubeconfig=/linux-kubeconfig", "--cert-dir=/k/pki", "--rotate-certificates", "--cloud-provider=external",
		"--node-ip="+j.IP, "--cgroup-driver=systemd", "--fail-swap-on=false")
	succeeds := func(args ...string) func() error {
		return func() error {
			if result := j.cluster.TryKubectl(t, "", args...); result.ExitCode != 0 {
				return errors.New(result.String())
			}
			return nil
		}
	}
	lab.Eventually(t, "the node to register", succeeds("get", "node", j.Name))
	if !strings.Contains(j.ReadFile(t, "/linux-kubeconfig"), "client-key: /k/pki/kubelet-client-current.pem") {
		t.Error("kubelet's own kubeconfig no longer names another file, so the agent need not copy its certificate")
	}
	j.run(t, windows...)
	assertSignsInAsNode(t, j.worker)
	if holders := j.Exec(t, "grep", "-rl", j.token, "/k", "/ProgramData"); holders.Stdout != "" {
		t.Errorf("the token is still in %s", holders.Stdout)
	}
	if report := j.run(t, windows...); report.Changed {
		t.Errorf("a third run changed %q", report.changes())
	}

	// Near its certificate's end kubelet rotates at once, and the daemon follows.
	j.Run(t, append([]string{"systemd-run", "--unit=follower", "agent", "daemon"}, windows...)...)
	first, end := j.clientCertificate(t).Leaf.SerialNumber, time.Now().Add(time.Hour)
	j.expireCertificate(t, end)
	j.Run(t, "systemctl", "restart", "stand-in")
	lab.Eventually(t, `C:\k\config to hold the rotated certificate`, func() error {
		kubeconfig, err := clientcmd.Load([]byte(j.ReadFile(t, podKubeconfig)))
		if err != nil {
			return err
		}
		user := kubeconfig.AuthInfos["default"]
		pair, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
		if err == nil && pair.Leaf.SerialNumber.Cmp(first) == 0 {
			err = errors.New("it holds the first")
		}
		return err
	})
	asNode := assertSignsInAsNode(t, j.worker)

	// This is why, after discovery, the DaemonSet uses its service account.
	untaint := []string{"taint", "node", j.Name, "node.cloudprovider.kubernetes.io/uninitialized-"}
	if refusal := asNode.TryKubectl(t, "", untaint...); !strings.Contains(refusal.Stderr, "not allowed to modify taints") {
		t.Errorf("NodeRestriction did not stop the node from removing its taint: %v", refusal)
	}
	manifests := j.Run(t, "agent", "manifests", "--os=windows", config)
	lockManifests(t)
	j.cluster.Apply(t, manifests)
	t.Cleanup(func() { j.cluster.TryKubectl(t, manifests, "delete", "--ignore-not-found", "--wait=false", "-f", "-") })
	lab.Eventually(t, "the service account to remove the taint",
		succeeds(append(untaint, "--as=system:serviceaccount:kube-system:cloud-node-manager")...))
}
