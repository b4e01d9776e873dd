//go:build linux

package lab

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// WatchFirstBoot binds a pod to a node that has yet to boot, as a DaemonSet's would be at once. The function that it
// returns waits, and tells when the API server announced that the Node was Ready, and that the pod ran.
func (a *API) WatchFirstBoot(t TB, node *Node) func() (ready, running time.Time) {
	t.Helper()
	pod := node.Name + "-first"
	a.Apply(t, fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: %s
  tolerations: [{operator: Exists}]
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: %q, imagePullPolicy: Never, command: [/bin/busybox, sleep, "3600"]}]
`, pod, node.Name, BusyboxImage))
	var (
		watching        sync.WaitGroup
		ready, running  time.Time
		nodeErr, podErr error
	)
	watching.Go(func() {
		_, nodeErr = watch(a, "/api/v1/nodes", node.Name, func(n corev1.Node) bool {
			return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
		})
		ready = time.Now()
	})
	watching.Go(func() {
		_, podErr = watch(a, podsPath, pod, func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
		running = time.Now()
	})
	return func() (time.Time, time.Time) {
		t.Helper()
		watching.Wait()
		must(t, errors.Join(nodeErr, podErr), "wait for "+node.Name+" and its first pod")
		a.Kubectl(t, "delete", "pod", pod, "--force")
		return ready, running
	}
}
