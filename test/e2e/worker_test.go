//go:build linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

const workerAzureJSON = "/etc/kubernetes/azure.json"

// The main job, on an image with the deb as it ships and no kubelet unit. The subtests share the node.
func TestCloudInitProvisionsAWorker(t *testing.T) {
	t.Parallel()
	cluster := lab.Shared(t)
	w := worker{Node: cluster.NewAgentNode(t, lab.NodeOptions{Daemon: true}), cluster: cluster, secret: rand.Text()}
	client := cluster.NodeCertificate(t, w.Name)
	userData := "#cloud-config\nruncmd:\n  - [agent, run]\nwrite_files:\n"
	for _, file := range [][2]string{
		{"ca.crt", cluster.CA}, {"client.crt", client.Cert}, {"client.key", client.Key},
		{"config.yaml", workerExample(t, "worker.yaml")},
	} {
		userData += fmt.Sprintf("  - {path: %s/%s, permissions: '0600', encoding: b64, content: %s}\n",
			lab.ConfigDir, file[0], base64.StdEncoding.EncodeToString([]byte(file[1])))
	}
	w.SetUserData(t, userData)
	w.Boot(t)
	w.WaitCloudInit(t)

	t.Run("the node is Ready as IMDS and the config describe it", w.testRegistration)
	t.Run("a pod runs", w.testPod)
	t.Run("files have their modes", w.testFileModes)
	t.Run("a second run changes nothing", w.testSecondRun)
	t.Run("the node is Ready after a reboot", w.testReboot)
	t.Run("one changed flag restarts kubelet once", w.testOneRestart)
	t.Run("kubelet follows the runtime and is never given up on", w.testRestartPolicy)
	t.Run("a replaced binary restarts kubelet once", w.testReplacedBinary)
	t.Run("the health check ignores a proxy", w.testHealthCheckIsDirect)
	t.Run("an awkward flag value reaches argv", w.testAwkwardValue)
	t.Run("a pool that gives up azure.json loses its secret", w.testGivingUpTheSecret)
}

// The oldest kubelet that the lab can run, under the upstream unit and kubeadm's drop-in.
func TestUpstreamUnitWithKubelet124(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{Kubelet: "1.24.3", UpstreamUnit: true})
	w.WriteFile(t, lab.ConfigDir+"/config.d/10-secret.yaml", workerExample(t, "worker-service-principal.yaml"))
	w.WriteFile(t, lab.ConfigDir+"/config.d/20-no-cloud.yaml", workerExample(t, "worker-no-cloud-config.yaml"))
	w.Boot(t)
	w.applyAsPredicted(t, "{}")
	if got := w.cluster.WaitReady(t, w.Node).Status.NodeInfo.KubeletVersion; !strings.HasPrefix(got, "v1.24.") {
		t.Errorf("the node has kubelet %s", got)
	}

	t.Run("three empty flags keep the secret off the disk", func(t *testing.T) {
		w.assertNoCloudConfig(t)
		args := w.kubeletArgs(t)
		for _, want := range []string{"--cloud-provider=", "--cloud-config=", "--azure-container-registry-config="} {
			if !slices.Contains(args, want) {
				t.Errorf("no %s in %q", want, args)
			}
		}
	})
	t.Run("a pod runs", w.testPod)
	t.Run("a second run changes nothing", w.testSecondRun)
	t.Run("an awkward flag value reaches argv", w.testAwkwardValue)
	t.Run("kubelet follows the runtime and is never given up on", w.testRestartPolicy)
}

func (w worker) testRegistration(t *testing.T) {
	if report := w.savedReport(t); report.Result != "succeeded" {
		t.Errorf("the saved report is %+v", report)
	}
	node := w.cluster.WaitReady(t, w.Node)
	for _, fact := range []struct{ name, got, want string }{
		{"provider ID", strings.ToLower(node.Spec.ProviderID), strings.ToLower("azure://" + w.VM.ResourceID())},
		{"pool label", node.Labels["agentpool"], "pool1"},
		{"zone label", node.Labels["topology.kubernetes.io/zone"], "westeurope-1"},
		{"pod capacity", node.Status.Capacity.Pods().String(), "30"},
		{"address", node.Annotations["alpha.kubernetes.io/provided-node-ip"], w.IP},
	} {
		if fact.got != fact.want {
			t.Errorf("the %s is %q, want %q", fact.name, fact.got, fact.want)
		}
	}
}

func (w worker) testPod(t *testing.T) {
	got := w.cluster.RunPod(t, w.Node, "echo $((6 * 7)); grep nameserver /etc/resolv.conf")
	if want := "42\nnameserver 10.0.0.10\n"; got != want {
		t.Errorf("the pod printed %q, want %q", got, want)
	}
}

func (w worker) testFileModes(t *testing.T) {
	for path, want := range map[string]string{
		"/etc/kubernetes/certs/ca.crt":            "644",
		"/etc/kubernetes/certs/client.crt":        "644",
		"/etc/kubernetes/certs/client.key":        "600",
		"/etc/kubernetes/certs/kubeletserver.crt": "644",
		"/etc/kubernetes/certs/kubeletserver.key": "600",
		workerAzureJSON:                           "600",
		"/var/lib/kubelet/kubeconfig":             "600",
		"/var/lib/kubelet/config.yaml":            "600",
		"/etc/default/kubelet":                    "644",
		"/var/lib/azure-node-agent":               "700",
	} {
		if got := w.Run(t, "stat", "--printf=%a %U", path); got != want+" root" {
			t.Errorf("%s is %s, want %s root", path, got, want)
		}
	}
}

func (w worker) testSecondRun(t *testing.T) {
	w.assertUntouchedBy(t, "a second run", func() {
		result := w.Run(t, "agent", "run", "--output", "json")
		if report := parseWorkerReport(t, result); report.Changed {
			t.Errorf("it reports changes: %q", report.changes())
		}
	}, "/var/lib/azure-node-agent", "/run/azure-node-agent")
}

func (w worker) testReboot(t *testing.T) {
	w.Reboot(t)
	w.cluster.WaitReady(t, w.Node)
	w.WaitCloudInit(t)
	for _, sysctl := range []string{"net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"} {
		if got := w.Run(t, "sysctl", "--values", sysctl); got != "1\n" {
			t.Errorf("%s = %s", sysctl, got)
		}
	}
	w.testSecondRun(t)
}

func (w worker) testOneRestart(t *testing.T) {
	starts := func(unit string) int { return strings.Count(w.Journal(t, unit), "Started "+unit+".service") }
	kubelet, containerd := starts("kubelet"), starts("containerd")
	w.applyAsPredicted(t, kubeletFlagLayer(t, "--max-pods", "31"))
	w.cluster.Kubectl(t, "wait", "node/"+w.Name, "--for=jsonpath={.status.capacity.pods}=31", "--timeout=2m")
	if kubelet, containerd = starts("kubelet")-kubelet, starts("containerd")-containerd; kubelet != 1 || containerd != 0 {
		t.Errorf("kubelet started %d times and containerd %d, want 1 and 0", kubelet, containerd)
	}
}

func (w worker) testAwkwardValue(t *testing.T) {
	const flag, value = "--volume-plugin-dir", `/var/lib/kubelet/a  b "c" 'd' $HOME ${PATH} $$ %n %% <e \n \ f\`
	w.apply(t, kubeletFlagLayer(t, flag, value))
	if args := w.kubeletArgs(t); !slices.Contains(args, flag+"="+value) {
		t.Errorf("no %s=%s in %q", flag, value, args)
	}
}

func (w worker) testGivingUpTheSecret(t *testing.T) {
	withSecret := workerExample(t, "worker-service-principal.yaml")
	w.try(t, withSecret, "--dry-run", "--log-level", "trace")
	w.apply(t, withSecret, "--log-level", "trace")
	if files := w.filesWithSecret(t); !slices.Contains(files, workerAzureJSON) {
		t.Fatalf("the secret is in %q, and not in azure.json", files)
	}
	w.assertNoSecretIn(t, "the journal", w.Run(t, "journalctl", "--all", "--output=export"))
	w.assertNoSecretIn(t, "the report", w.ReadFile(t, "/var/lib/azure-node-agent/report.json"))

	// The config still names the secret: the three flags alone must keep it off the node.
	w.applyAsPredicted(t, withSecret+
		"kubelet: {flags: {--cloud-provider: '', --cloud-config: '', --azure-container-registry-config: ''}}\n")
	w.assertNoCloudConfig(t)
	w.cluster.WaitReady(t, w.Node)
}

func (w worker) assertNoCloudConfig(t *testing.T) {
	t.Helper()
	if w.Exists(t, workerAzureJSON) {
		t.Error("the node has azure.json")
	}
	if files := w.filesWithSecret(t); len(files) > 0 {
		t.Errorf("the secret is in %q", files)
	}
}
