// Package lab runs real Kubernetes nodes on one Linux machine: systemd, cloud-init, containerd and
// kubelet in containers, with etcd and kube-apiserver, on a network that has no way out. It installs
// and caches what it needs, and skips the test without root or under -short.
//
//	func TestMain(m *testing.M) {
//		defer lab.Close()
//		m.Run()
//	}
//
//	func TestWorker(t *testing.T) {
//		t.Parallel()
//		cluster := lab.Shared(t)                       // or NewCluster(t), to stop or alter it
//		node := cluster.NewWorker(t, lab.NodeOptions{}) // the deb, examples/worker.yaml and its keys
//		node.WriteFile(t, lab.ConfigDir+"/config.d/50-test.yaml", "kubelet: {waitFor: ready}")
//		node.Boot(t)
//		node.Run(t, "agent", "run")                    // Exec, to look at a failure
//		cluster.WaitReady(t, node)
//		out := cluster.RunPod(t, node, "echo hello")
//	}
//
// NewNode gives a node without the agent, and NewNetwork a network without a control plane. A node's
// commands and files work before Boot too, in a chroot, as when an image is baked. Every method
// stops the test that it is given on failure, and a failed test logs the end of each node's journal.
//
// Namespaces have no names and processes die with their parent, so any number of labs run at once,
// all with the same addresses. A watcher removes their files and cgroups however the process ends.
package lab
