//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

const cloudAzureJSON = "/etc/kubernetes/azure.json"

// The cluster has one cloud config Secret, so all that depends on it is in this test.
func TestCloudSecret(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	cluster := w.cluster
	w.Boot(t)
	lockManifests(t)
	layer := func(configType string) string {
		return "cloudProvider: {readSecret: true, config: {cloudConfigType: " + configType +
			", vnetName: mine, subnetName: mine, useInstanceMetadata: true}}"
	}
	manifests := func(layer string, flags ...string) string {
		command := []string{"agent", "manifests", lab.ConfigDir + "/config.yaml", "-"}
		result := w.ExecInput(t, layer, append(command, flags...)...)
		if result.ExitCode != 0 {
			t.Fatalf("agent manifests: %v", result)
		}
		return result.Stdout
	}
	expectKeys := func(node *lab.Node, want map[string]any) {
		t.Helper()
		var got map[string]any
		if err := json.Unmarshal([]byte(node.ReadFile(t, cloudAzureJSON)), &got); err != nil {
			t.Fatal(err)
		}
		for name, value := range want {
			if got[name] != value {
				t.Errorf("%s is %#v, want %#v", name, got[name], value)
			}
		}
	}
	expectFailure := func(layer, text string) {
		t.Helper()
		if result := w.try(t, layer); result.ExitCode != 67 || !strings.Contains(result.Stderr, text) {
			t.Errorf("want exit 67 and %q, got %v", text, result)
		}
	}

	expectFailure(layer("merge"), "may not read Secret")
	plain := manifests(layer("merge"), "--node-manager-image", "mirror.invalid/manager:1")
	if strings.Contains(plain, "kind: Secret") || !strings.Contains(plain, "mirror.invalid/manager:1") {
		t.Errorf("without --secret, and with an image:\n%s", plain)
	}
	cluster.Apply(t, manifests("cloudProvider: {config: {cloud: AzureStackCloud}}"))
	cluster.Apply(t, plain)
	t.Cleanup(func() { cluster.TryKubectl(t, plain, "delete", "--ignore-not-found", "--wait=false", "-f", "-") })
	assertOneSecretGranted(t, cluster, "--as=system:serviceaccount:kube-system:azure-cloud-provider")
	assertOneSecretGranted(t, cluster, "--as=system:node:other", "--as-group=system:nodes")

	result := w.try(t, layer("merge"))
	if result.ExitCode != 0 || !strings.Contains(result.String(), "there is no Secret") {
		t.Errorf("merge with no Secret: %v", result)
	}
	expectKeys(w.Node, map[string]any{"vnetName": "mine"})
	expectFailure(layer("secret"), "there is no Secret")

	secretLayer := fmt.Sprintf(
		`cloudProvider: {config: {tenantId: null, aadClientSecret: %q, subnetName: "", useInstanceMetadata: false,
  subscriptionId: mine, resourceGroup: mine, location: %s}}`,
		w.secret, w.VM.Location)
	cluster.Apply(t, manifests(secretLayer, "--secret"))
	t.Cleanup(func() { cluster.TryKubectl(t, "", "delete", "secret", "-n", "kube-system", "azure-cloud-provider") })
	merged := map[string]any{
		"aadClientSecret": w.secret, "subnetName": "", "useInstanceMetadata": false,
		"vnetName": "mine", "location": w.VM.Location,
	}
	pid := w.MainPID(t, "kubelet")
	w.applyAsPredicted(t, layer("merge"))
	expectKeys(w.Node, merged)
	w.apply(t, layer("secret"))
	expectKeys(w.Node, map[string]any{"aadClientSecret": w.secret, "vnetName": nil, "tenantId": nil, "vmType": "vmss"})
	w.apply(t, layer("file"))
	expectKeys(w.Node, map[string]any{"aadClientSecret": nil, "subnetName": "mine"})
	if w.MainPID(t, "kubelet") != pid {
		t.Error("kubelet was restarted for a file that it does not read")
	}
	w.Stop(t)

	// A node that joins by token can read the Secret only after its kubelet has run. Its proxy is
	// dead, and its config does not name the API server, which kubelet must reach directly.
	joiner := worker{Node: cluster.NewAgentNode(t, lab.NodeOptions{}), cluster: cluster, secret: w.secret}
	joiner.WriteFile(t, lab.ConfigDir+"/cluster.conf", fmt.Sprintf(
		"{apiVersion: v1, kind: Config, clusters: [{name: '', cluster: {server: %q, certificate-authority-data: %s}}]}",
		lab.APIServer, base64.StdEncoding.EncodeToString([]byte(cluster.CA))))
	joiner.WriteFile(t, lab.ConfigDir+"/config.yaml", fmt.Sprintf(`
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery: {file: {kubeConfigPath: cluster.conf}, tlsBootstrapToken: %s}
proxy: {https: "http://127.0.0.1:1"}
kubelet: {waitTimeout: 1m}`, cluster.JoinCommand(t)[4]))
	joiner.Boot(t)
	joiner.apply(t, layer("merge"), "--dry-run")
	joiner.apply(t, layer("merge"))
	expectKeys(joiner.Node, merged)
	if report := joiner.apply(t, layer("merge")); report.Changed {
		t.Errorf("the second run changed %q", report.changes())
	}
	joiner.apply(t, "cloudProvider: {write: never, readSecret: true}")
	if files := joiner.filesWithSecret(t); len(files) > 0 {
		t.Errorf("the Secret's credential is still in %q", files)
	}
}

func assertOneSecretGranted(t *testing.T, cluster *lab.Cluster, user ...string) {
	t.Helper()
	can := func(request string) bool {
		args := slices.Concat([]string{"auth", "can-i"}, strings.Fields(request), user)
		return cluster.TryKubectl(t, "", args...).ExitCode == 0
	}
	lab.Eventually(t, "the grant", func() error {
		if !can("get secret/azure-cloud-provider -n kube-system") {
			return fmt.Errorf("%s may not get the Secret", user)
		}
		return nil
	})
	for _, request := range []string{
		"get secret/other -n kube-system", "get secret/azure-cloud-provider -n default",
		"list secrets -n kube-system", "update secret/azure-cloud-provider -n kube-system",
	} {
		if can(request) {
			t.Errorf("%s may %s", user, request)
		}
	}
}
