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
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{Daemon: true})
	userData, _ := j.exampleWithVault(t, "scale-set/user-data.yaml")
	j.IMDS.SetUserData([]byte(userData))
	j.IMDS.SetIdentities(standin.UserIdentity("pool", "44444444-4444-4444-4444-444444444444"))

	// Only the lab's own layer says where its IMDS is.
	const command = "agent run --config imds:"
	customData := workerExample(t, "scale-set/custom-data.yaml")
	if strings.Count(customData, "agent run") != strings.Count(customData, command) {
		t.Fatalf("the example runs something other than %q", command)
	}
	j.SetUserData(t, strings.ReplaceAll(customData, command, command+" --config "+lab.ConfigDir+"/config.d"))
	j.Boot(t)
	j.WaitCloudInit(t)
	j.assertJoined(t)
	if got := j.cluster.WaitReady(t, j.Node).Labels["agentpool"]; got != "pool1" {
		t.Errorf("agentpool = %q", got)
	}

	j.IMDS.SetUserData([]byte(userData + "kubelet: {flags: {--max-pods: 33}}\n"))
	j.Run(t, "systemctl", "reload", "azure-node-agent")
	j.cluster.Kubectl(t, "wait", "node/"+j.Name, "--for=jsonpath={.status.capacity.pods}=33", "--timeout=2m")

	// As after a power cut early in the first run: cloud-init has had its turn, and the agent has no state.
	j.Run(t, "agent", "reset", "--yes")
	j.IMDS.SetUserData([]byte(userData + "kubelet: {flags: {--max-pods: 34}}\n"))
	j.Reboot(t)
	j.cluster.Kubectl(t, "wait", "node/"+j.Name, "--for=jsonpath={.status.capacity.pods}=34", "--timeout=2m")
}
