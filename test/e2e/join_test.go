//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

func TestJoinByKeyVaultTokenFromCloudInit(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{})
	config, vault := j.exampleWithVault(t, "join-token.yaml")
	userData := j.ExecInput(t, config, "agent", "config", "cloud-init", "--config", "-")
	if userData.ExitCode != 0 {
		t.Fatal(userData)
	}
	j.SetUserData(t, userData.Stdout)
	j.Boot(t)
	j.WaitCloudInit(t)
	j.assertJoined(t)
	j.WriteFile(t, "/run/user-data", userData.Stdout)
	j.Run(t, "cloud-init", "schema", "--config-file", "/run/user-data")

	j.deleteToken(t)
	vault.SetDisabled("join-token", true)
	asked := len(vault.Requests())
	j.assertRunChangesNothing(t)
	j.Reboot(t)
	j.cluster.WaitReady(t, j.Node)
	j.assertRunChangesNothing(t)
	if more := len(vault.Requests()) - asked; more > 0 {
		t.Errorf("a joined node asked the vault %d more times", more)
	}
}

func TestJoinByPastedCommand(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true})
	j.Boot(t)

	t.Run("each failure has its message", func(t *testing.T) {
		const unknown = "zzzzzz.0000000000000000"
		otherPin := "sha256:" + strings.Repeat("0", 64)
		j.refused(t, "", []string{j.endpoint, "--token", j.token, "--discovery-token-ca-cert-hash", otherPin},
			64, "matches no pin", j.pin)
		j.refused(t, "", j.pasted("--discovery-token", j.token[:7]+"0000000000000000"), 64, "signature", "does not match")
		logged := j.refused(t, "", j.pasted("--discovery-token", unknown),
			63, "no signature for token zzzzzz", "unknown or has expired")
		if !strings.Contains(logged, "unknown or has expired; trying again") {
			t.Errorf("the wait gave no reason at the default log level:\n%s", logged)
		}
		if found := j.Exec(t, "agent", "doctor"); found.ExitCode != 63 || !strings.Contains(found.Stdout, "has expired") {
			t.Errorf("doctor does not give the run's cause: %v", found)
		}
		j.refused(t, "", j.pasted("--tls-bootstrap-token", unknown), 63, "rejects TLS bootstrap token zzzzzz")
		j.refused(t, "", append([]string{lab.HostIP + ":6444"}, j.pasted()[1:]...), 51, lab.HostIP+":6444", "refused")
		if j.Exists(t, bootstrapKubeconfig) {
			t.Error("a failed discovery left a bootstrap kubeconfig")
		}
	})

	t.Run("the dry run foretells the join", func(t *testing.T) {
		j.stopUnconfiguredKubelet(t)
		predicted := j.run(t, j.pasted("--dry-run")...)
		// Only the run has a certificate to copy.
		want := append(predicted.changes(), "kubeadm-kubeconfig update file "+kubeadmKubeconfig)
		if diff := cmp.Diff(want, j.run(t, j.pasted()...).changes()); diff != "" {
			t.Errorf("-predicted +made:\n%s", diff)
		}
		j.assertJoined(t)
		// kubeadm's ConfigMap has this field, and the agent's defaults do not.
		if config := j.ReadFile(t, "/var/lib/kubelet/config.yaml"); !strings.Contains(config, "healthzPort: 10248") {
			t.Errorf("kubelet's config lacks the cluster's settings:\n%s", config)
		}
		var azure struct{ SubscriptionID, ResourceGroup string }
		if err := json.Unmarshal([]byte(j.ReadFile(t, "/etc/kubernetes/azure.json")), &azure); err != nil ||
			azure.SubscriptionID != j.VM.SubscriptionID || azure.ResourceGroup != j.VM.ResourceGroup {
			t.Errorf("azure.json has %+v (%v), want what IMDS says", azure, err)
		}
	})

	t.Run("lost files come back without the token", func(t *testing.T) {
		j.deleteToken(t)
		for _, path := range []string{"/etc/kubernetes/discovery.json", "/var/lib/kubelet/kubeconfig"} {
			j.Run(t, "rm", path)
			j.run(t, j.pasted()...)
			j.Run(t, "test", "-s", path)
		}
		j.assertRunChangesNothing(t, j.pasted()...)
	})

	t.Run("an expired certificate needs a new token", func(t *testing.T) {
		j.expireCertificate(t, time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
		j.Reboot(t)
		j.refused(t, "", j.pasted(), 63, "expired on 2020-01-02T03:04:05Z", "unknown or has expired")
		j.newToken(t)
		j.run(t, j.pasted()...)
		j.assertJoined(t)
		if end := j.clientCertificate(t).Leaf.NotAfter; end.Before(time.Now()) {
			t.Errorf("the certificate still ends on %s", end)
		}
	})

	t.Run("a new name gets a new certificate, unless a Ready node has it", func(t *testing.T) {
		taken := j.Name + "-taken"
		j.cluster.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: `+taken+`},
			status: {conditions: [{type: Ready, status: "True"}]}}`)
		j.refused(t, "node: {name: "+taken+"}", j.pasted(), 64, "already has a Ready node named "+taken)
		j.cluster.Kubectl(t, "delete", "node", taken)
		j.WriteFile(t, lab.ConfigDir+"/config.d/50-name.yaml", "node: {name: "+taken+"}")
		j.run(t, j.pasted()...)
		if user := j.clientCertificate(t).Leaf.Subject.CommonName; user != "system:node:"+taken {
			t.Errorf("the certificate is for %s", user)
		}
		j.cluster.Kubectl(t, "get", "node", taken)
	})
}

func TestJoinByDiscoveryFileFromUserData(t *testing.T) {
	t.Parallel()
	const discoveryFile = lab.ConfigDir + "/cluster-info.yaml"
	j := newJoiner(t, lab.NodeOptions{})
	config, vault := j.exampleWithVault(t, "join-file.yaml")
	j.IMDS.SetUserData([]byte(config))
	j.WriteFile(t, discoveryFile, j.clusterInfo(t, "{.data.kubeconfig}"))
	j.Boot(t)

	// The vault holds a dead token until the agent has read it.
	vault.SetSecret("join-token", "oldold.0000000000000000")
	go func() {
		served := func(r standin.Request) bool { return r.Status == http.StatusOK }
		for t.Context().Err() == nil && !slices.ContainsFunc(vault.Requests(), served) {
			time.Sleep(10 * time.Millisecond)
		}
		vault.SetSecret("join-token", j.token)
	}()
	args := []string{"--config", "imds:", "--config", lab.ConfigDir + "/config.d"}
	j.run(t, args...)
	j.assertJoined(t)
	j.deleteToken(t)
	j.Run(t, "rm", discoveryFile)
	j.assertRunChangesNothing(t, args...)
}

func TestJoinByJoinConfiguration(t *testing.T) {
	t.Parallel()
	const path = "/run/kubeadm/kubeadm-join-config.yaml"
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true})
	j.Boot(t)
	joinConfiguration, ours, _ := strings.Cut(j.example(t, "join-kubeadm.yaml"), "---\n")
	j.WriteFile(t, path, joinConfiguration)
	printed := j.Run(t, "kubeadm", "config", "migrate", "--old-config", path)
	// The shortest wait must still end with the token gone.
	j.WriteFile(t, path, printed+"---\n"+ours+"kubelet: {waitFor: started}\n")

	j.run(t, "--config", path, "--config", lab.ConfigDir+"/config.d")
	j.assertJoined(t, path)
	j.Run(t, "test", "-s", "/run/cluster-api/bootstrap-success.complete")
	node := j.cluster.WaitReady(t, j.Node)
	var taints []string
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.Key)
	}
	if node.Labels["agentpool"] != "pool1" || !slices.Contains(taints, "node.cluster.x-k8s.io/uninitialized") {
		t.Errorf("the node has labels %v and taints %q", node.Labels, taints)
	}
}

func TestJoinWaitsForManualApproval(t *testing.T) {
	t.Parallel()
	const group = "system:bootstrappers:manual"
	j := newJoiner(t, lab.NodeOptions{})
	j.Boot(t)
	id := j.token[:6]
	j.cluster.Kubectl(t, "patch", "secret", "--namespace=kube-system", "bootstrap-token-"+id,
		`--patch={"stringData": {"auth-extra-groups": "`+group+`"}}`)
	j.refused(t, "", j.pasted(), 63, "TLS bootstrap token "+id+" may not ask")

	j.cluster.Kubectl(t, "create", "clusterrolebinding", "manual-"+id,
		"--clusterrole=system:node-bootstrapper", "--group="+group)
	j.refused(t, "kubelet: {waitFor: started, waitTimeout: BRIEFLY}", j.pasted(), 68, "TLS bootstrap has not finished")
	pid := j.MainPID(t, "kubelet")
	lab.Eventually(t, "kubelet's request", func() error {
		name := j.cluster.Kubectl(t, "get", "csr",
			`--output=jsonpath={.items[?(@.spec.username=="system:bootstrap:`+id+`")].metadata.name}`)
		if name == "" {
			return errors.New("there is none")
		}
		j.cluster.Kubectl(t, "certificate", "approve", name)
		return nil
	})
	j.run(t, j.pasted()...)
	j.assertJoined(t)
	j.assertAskedBy(t, "kubelet")
	if now := j.MainPID(t, "kubelet"); now != pid {
		t.Errorf("kubelet was restarted: PID %s, then %s", pid, now)
	}
}
