//go:build linux

package lab

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const podsPath = "/api/v1/namespaces/default/pods"

// RunPod runs a busybox shell script in a pod on the node, and returns its log once it has succeeded.
// In a Cluster the scheduler places the pod, so the node must be Ready and not cordoned.
func (a *API) RunPod(t TB, node *Node, script string) string {
	t.Helper()
	return a.RunImage(t, node, BusyboxImage, script)
}

// RunImage is RunPod with an image that the node pulls, such as a Registry's.
func (a *API) RunImage(t TB, node *Node, image, script string) string {
	t.Helper()
	return a.PodLog(t, a.createPod(t, node, image, script, corev1.PodSucceeded))
}

// StartPod is RunPod for a script that keeps running. It returns the pod's name, in the default namespace.
func (a *API) StartPod(t TB, node *Node, script string) string {
	t.Helper()
	return a.createPod(t, node, BusyboxImage, script, corev1.PodRunning)
}

// PodLog reads a pod's log through the API server and kubelet.
func (a *API) PodLog(t TB, pod string) string {
	t.Helper()
	var log []byte
	Eventually(t, "the log of "+pod, func() (err error) {
		log, err = a.request(http.MethodGet, podsPath+"/"+pod+"/log", nil)
		return err
	})
	return string(log)
}

func (a *API) createPod(t TB, node *Node, image, script string, want corev1.PodPhase) string {
	t.Helper()
	name := fmt.Sprintf("%s-%d", node.Name, node.pods.Add(1))
	pull := corev1.PullAlways
	if image == BusyboxImage {
		pull = corev1.PullNever
	}
	object, err := watch(a, "/api/v1/nodes", node.Name, func(corev1.Node) bool { return true })
	must(t, err, "find the Node "+node.Name)
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeSelector:                  map[string]string{corev1.LabelHostname: object.Labels[corev1.LabelHostname]},
			Tolerations:                   tolerations(object),
			RestartPolicy:                 corev1.RestartPolicyNever,
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "main", Image: image, ImagePullPolicy: pull, Command: []string{"/bin/busybox", "sh", "-c", script},
			}},
		},
	}
	if !a.hasScheduler {
		pod.Spec.NodeName = node.Name
	}
	body, err := json.Marshal(pod)
	must(t, err, "encode a pod")
	Eventually(t, "the API server to take a pod", func() error {
		_, err := a.request(http.MethodPost, podsPath, body)
		return err
	})
	pod, err = watch(a, podsPath, name, func(p corev1.Pod) bool {
		return slices.Contains([]corev1.PodPhase{want, corev1.PodSucceeded, corev1.PodFailed}, p.Status.Phase)
	})
	if pod.Status.Phase != want {
		t.Fatalf("pod %s is not %s: %v\n%s", name, want, err, a.Kubectl(t, "describe", "pod", name))
	}
	return name
}

// tolerations are for the taints that a node registered with, and not for those that tell of its health.
func tolerations(node corev1.Node) (tolerated []corev1.Toleration) {
	for _, taint := range node.Spec.Taints {
		if !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			tolerated = append(tolerated, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
		}
	}
	return tolerated
}
