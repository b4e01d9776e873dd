//go:build linux

package lab

import "strings"

// StartControllers adds some of kube-controller-manager's controllers that a lab does without. They run until Stop.
func (c *Cluster) StartControllers(t TB, names ...string) {
	t.Helper()
	c.start(t, KubernetesBinary(t, KubernetesVersion, "kube-controller-manager"),
		"--kubeconfig=super-admin.conf --leader-elect=false --secure-port=0 --controllers="+strings.Join(names, ","))
}
