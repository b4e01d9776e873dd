//go:build linux

package lab

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// StartWorkloadControllers makes ReplicaSets, DaemonSets and disruption budgets work, until the cluster stops.
// It is not for the Shared cluster, where a DaemonSet would reach other tests' nodes.
func (c *Cluster) StartWorkloadControllers(t TB) {
	t.Helper()
	c.start(t, KubernetesBinary(t, KubernetesVersion, "kube-controller-manager"),
		"--kubeconfig=super-admin.conf --controllers=replicaset,daemonset,disruption --leader-elect=false --secure-port=0")
}

// AwaitNode returns the Node of that name as soon as the API server announces a state that done accepts.
func (a *API) AwaitNode(t TB, name, what string, done func(corev1.Node) bool) corev1.Node {
	t.Helper()
	node, err := watch(a, "/api/v1/nodes", name, done)
	if err != nil {
		t.Fatalf("waited for %s to be %s: %v; it is %v, %+v, %+v",
			name, what, err, node.Annotations, node.Spec, node.Status.Conditions)
	}
	return node
}

// AwaitCordon returns once the Node is cordoned, or is not.
func (a *API) AwaitCordon(t TB, name string, cordoned bool) corev1.Node {
	t.Helper()
	return a.AwaitNode(t, name, map[bool]string{true: "cordoned", false: "uncordoned"}[cordoned],
		func(node corev1.Node) bool { return node.Spec.Unschedulable == cordoned })
}

// WatchDeletions starts to follow the node's pods. The function that it returns waits until so many are deleted,
// and tells when the API server announced the last.
func (a *API) WatchDeletions(t TB, node *Node, count int) func() time.Time {
	t.Helper()
	selector := url.QueryEscape("spec.nodeName=" + node.Name)
	//nolint:bodyclose // the returned function closes it
	resp, err := a.client.Get(a.server + podsPath + "?watch=true&resourceVersion=0&fieldSelector=" + selector)
	must(t, err, "watch the pods")
	return func() time.Time {
		t.Helper()
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			must(t, errors.New(resp.Status), "watch the pods")
		}
		for events := json.NewDecoder(resp.Body); count > 0; {
			var event struct{ Type string }
			if must(t, events.Decode(&event), "watch the pods"); event.Type == "DELETED" {
				count--
			}
		}
		return time.Now()
	}
}
