//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
)

// The subtests share a node, which kubeadm joins first.
func TestANodeThatKubeadmJoined(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{UpstreamUnit: true})
	j.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=77\n")
	j.Boot(t)
	j.Run(t, append([]string{"kubeadm", "join"}, j.pasted("--ignore-preflight-errors=all")...)...)
	joined := j.cluster.WaitReady(t, j.Node)

	t.Run("it is taken over with its certificate and its pods", func(t *testing.T) {
		pod := j.cluster.StartPod(t, j.Node, "sleep 3600")
		container := func() string {
			return j.cluster.Kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0].containerID}")
		}
		before, certificate := container(), j.ReadFile(t, kubeletClientPEM)
		byToken, withNoToken := j.run(t, j.pasted("--dry-run")...).changes(), []string{"--discovery-file", kubeadmKubeconfig}
		if diff := cmp.Diff(byToken, j.run(t, withNoToken...).changes()); diff != "" {
			t.Errorf("-by token +by kubeadm's kubeconfig:\n%s", diff)
		}
		j.assertJoined(t)
		j.cluster.RunPod(t, j.Node, "true")
		now := j.cluster.WaitReady(t, j.Node)
		if len(now.Spec.Taints) > 0 {
			t.Errorf("the Node has gained the taints %v", now.Spec.Taints)
		}
		if now.UID != joined.UID || container() != before || j.ReadFile(t, kubeletClientPEM) != certificate {
			t.Error("the Node, the pod's container or kubelet's certificate is new")
		}
		args := j.kubeletArgs(t)
		if !slices.Contains(args, "--kubeconfig=/var/lib/kubelet/kubeconfig") || slices.Contains(args, "--max-pods=77") {
			t.Errorf("kubelet runs with %q", args)
		}
		j.Run(t, "grep", "max-pods=77", "/var/lib/azure-node-agent/backups/etc/default/kubelet")
		j.Run(t, "test", "-s", kubeadmKubeconfig)
		j.assertRunChangesNothing(t, withNoToken...)
	})

	t.Run("the daemon joins again at a boot with an expired certificate", func(t *testing.T) {
		j.WriteFile(t, lab.ConfigDir+"/config.yaml", fmt.Sprintf(`{apiVersion: azure-node-agent/v1, kind: NodeConfig,
			discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}}`, j.endpoint, j.token, j.pin))
		j.run(t)
		j.Run(t, "systemctl", "enable", daemonUnit)
		j.expireCertificate(t, time.Now().Add(-time.Hour))
		j.Reboot(t)
		j.cluster.WaitReady(t, j.Node)
		untilOutput(t, j.Node, "test -e "+bootstrapKubeconfig+" || echo gone", "gone")
		if end := j.clientCertificate(t).Leaf.NotAfter; end.Before(time.Now()) {
			t.Errorf("the certificate still ends on %s", end)
		}
	})

	t.Run("a reset restores kubeadm's files but not the identity", func(t *testing.T) {
		j.Run(t, "agent", "reset", "--yes")
		flags := j.ReadFile(t, "/etc/default/kubelet")
		if !strings.Contains(flags, "max-pods=77") || j.Exists(t, kubeletClientPEM) {
			t.Errorf("kubelet's certificate is still there, or its flags are %s", flags)
		}
	})

	t.Run("a token that expires just after discovery is named", j.testTokenExpiresLate)
}

// A hook holds kubelet back until the API server, which caches a token's review, has dropped the token.
func (j *joiner) testTokenExpiresLate(t *testing.T) {
	const layer = lab.ConfigDir + "/config.d/50-hold.yaml"
	j.cluster.Kubectl(t, "delete", "node", j.Name)
	j.WriteFile(t, layer, `kubelet: {waitTimeout: 3s}
hooks: [{name: hold, after: [discovery], before: [kubelet],
  command: [sh, -c, 'until [ -e /run/expired ]; do sleep 0.1; done']}]`)
	j.Run(t, "systemd-run", "sh", "-c", "agent run >/run/output 2>&1; echo ended >>/run/output")
	untilOutput(t, j.Node, "test -e "+bootstrapKubeconfig+" && echo written", "written")
	j.deleteToken(t)
	lab.Eventually(t, "the token to be rejected", func() error {
		kubectl := lab.KubernetesBinary(t, lab.KubernetesVersion, "kubectl")
		result := j.cluster.Exec(t, j.ReadFile(t, bootstrapKubeconfig), kubectl,
			"--kubeconfig=/dev/stdin", "get", "--raw=/api")
		return errUnless(strings.Contains(result.Stderr, "Unauthorized") || strings.Contains(result.Stderr, "logged in"))
	})
	j.Run(t, "touch", "/run/expired")
	untilOutput(t, j.Node, "cat /run/output", "ended\n")
	want := "error: step kubelet: the API server at " + lab.APIServer + " rejects TLS bootstrap token " + j.token[:6] +
		": it is unknown or has expired (exit 63)"
	if output := j.ReadFile(t, "/run/output"); !strings.Contains(output, want) {
		t.Errorf("want %q in:\n%s", want, output)
	}

	j.Run(t, "rm", layer, lab.ConfigDir+"/config.yaml")
	j.newToken(t)
	j.run(t, j.pasted()...)
	j.assertJoined(t)
}
