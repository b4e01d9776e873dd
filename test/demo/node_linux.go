package main

import (
	"fmt"
	"os"

	"azure-node-agent/test/lab"
)

// provisionNode returns false if this user cannot boot a node.
func provisionNode(t lab.TB) bool {
	if os.Geteuid() != 0 {
		fmt.Println("A real node needs root, so this demo provisions a folder. Run it as root to boot a node and run a pod.")
		return false
	}
	heading("Start etcd and kube-apiserver %s on a closed network", lab.KubernetesVersion)
	cluster := lab.NewCluster(t)

	heading("Build the deb, and install it in a Debian image with examples/worker.yaml")
	node := cluster.NewWorker(t, lab.NodeOptions{Name: "worker-0"})

	heading("Boot it; cloud-init calls agent run")
	node.SetUserData(t, "#cloud-config\nruncmd:\n  - agent run >/var/log/agent-run.log 2>&1\n")
	node.Boot(t)
	node.Exec(t, "cloud-init", "status", "--wait")
	fmt.Print(node.ReadFile(t, "/var/log/agent-run.log"))
	node.WaitCloudInit(t)
	cluster.WaitReady(t, node)

	heading("kubectl get nodes")
	fmt.Print(cluster.Kubectl(t, "get", "nodes", "--label-columns=agentpool,topology.kubernetes.io/zone"))

	heading("Run a pod, and read its log")
	fmt.Print(cluster.RunPod(t, node, `echo "Hello from the pod $(hostname) at $(hostname -i)"`))

	heading("Run the agent again: nothing changes")
	fmt.Print(node.Shell(t, "agent run 2>&1"))

	heading("Clean up")
	return true
}
