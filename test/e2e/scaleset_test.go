//go:build linux

package e2e

import (
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

// TestJoinByKeyVaultTokenFromCloudInit covers the example's other way.
func TestScaleSetExample(t *testing.T) {
	j := newJoiner(t, lab.NodeOptions{Daemon: true})
	userData, _ := j.exampleWithVault(t, "scale-set/user-data.yaml")
	j.IMDS.SetUserData([]byte(userData))
	j.IMDS.SetIdentities(standin.UserIdentity("pool", "44444444-4444-4444-4444-444444444444"))

	// Only the lab's own layer says where its IMDS is.
	const command = "agent run --config imds:"
	customData := workerExample(t, "scale-set/custom-data.yaml")
	if strings.Count(customData, "agent run") != 1 || !strings.Contains(customData, command) {
		t.Fatalf("the example does not run %q once", command)
	}
	j.SetUserData(t, strings.Replace(customData, command, command+" --config "+lab.ConfigDir+"/config.d", 1))
	j.Boot(t)
	j.WaitCloudInit(t)
	j.assertJoined(t)
	if got := j.cluster.WaitReady(t, j.Node).Labels["agentpool"]; got != "pool1" {
		t.Errorf("agentpool = %q", got)
	}

	j.IMDS.SetUserData([]byte(userData + "kubelet: {flags: {--max-pods: 33}}\n"))
	j.Run(t, "systemctl", "reload", "azure-node-agent")
	j.cluster.Kubectl(t, "wait", "node/"+j.Name, "--for=jsonpath={.status.capacity.pods}=33", "--timeout=2m")
}
