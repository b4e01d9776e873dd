//go:build linux

package windows

import (
	"errors"
	"fmt"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

// The stand-in for kubelet neither registers nor ends pods, so the test makes the Node and a pod that needs no grace.
func TestMaintenanceAndHealth(t *testing.T) {
	t.Parallel()
	cluster := lab.NewCluster(t)
	n := newNodeOf(t, cluster.Authority)
	ip, imds := n.Join(t, cluster.Network, "win1")
	cluster.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: win1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web},
 spec: {nodeName: win1, terminationGracePeriodSeconds: 0, containers: [{name: main, image: web}]}}`)
	n.WriteFile(t, customData, fmt.Sprintf(`
apiVersion: azure-node-agent/v1
kind: NodeConfig
cluster: {apiServer: %q, ca: {file: ca.crt}, dnsIP: 10.0.0.10}
credentials: {clientCert: {file: client.crt}, clientKey: {file: client.key}}
kubelet: {waitFor: healthy}
imds: {endpoint: %q}
%s
`, lab.APIServer, lab.IMDSEndpoint, lab.HealthLayer))
	n.report(t, 0, "run", "--config", customData)
	n.Run(t, "sc", "create", "azure-node-agent", "binPath=", `"`+agentExe+`" daemon`)
	n.Run(t, "net", "start", "azure-node-agent")

	id := imds.ScheduleEvent(standin.Event{Type: "Redeploy"})
	lab.Eventually(t, "the approval", func() error {
		if !imds.Approved(id) {
			return errors.New(n.read(dataDir + `\logs\azure-node-agent.log`))
		}
		return nil
	})
	cluster.AwaitCordon(t, "win1", true)
	cluster.Kubectl(t, "wait", "node/win1", "--for=condition=VMEventScheduled", "--timeout=3m")
	if pods := cluster.Kubectl(t, "get", "pods", "--output=name"); pods != "" {
		t.Errorf("the drain has left %s", pods)
	}
	imds.EndEvent(id)
	cluster.AwaitCordon(t, "win1", false)
	contains(t, n.Run(t, agentExe, "drain"), "win1 is cordoned and drained")
	contains(t, n.Run(t, agentExe, "uncordon"), "win1 is not cordoned")

	awaitHealth(t, cluster, ip, lab.Healthy)
	n.Run(t, "net", "stop", "kubelet")
	awaitHealth(t, cluster, ip, lab.Unhealthy)
}

func awaitHealth(t *testing.T, cluster *lab.Cluster, ip, state string) {
	t.Helper()
	lab.Eventually(t, "/healthz to say "+state, func() error {
		if got := cluster.Probe(ip); got != state {
			return errors.New(got)
		}
		return nil
	})
}
