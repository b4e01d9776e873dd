package steps

import (
	"cmp"
	"context"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/host"
)

// ReportToCluster records a failure as an Event on the Node. It goes by the files on the node,
// because the config may be what failed.
func ReportToCluster(ctx context.Context, node host.View, message string) error {
	installed, _ := newInputs(Options{Host: node}).asInstalled()
	kubeconfig := node.Paths.Kubeconfig
	if joined := node.Paths.JoinedKubeconfig; installed.Config.Kubelet.Flags["--kubeconfig"] == joined {
		// Where the two differ, a run that failed may not have come to make or renew the other.
		kubeconfig = joined
	}
	client, err := installed.followRotation(kubeapi.FromKubeconfig(kubeconfig, node.Files.Locate))
	if err != nil {
		return err
	}
	defer client.Close()
	hostName, _ := os.Hostname()
	name := strings.ToLower(cmp.Or(installed.Config.Kubelet.Flags["--hostname-override"], hostName))

	const longest = 1024
	now := metav1.Now()
	return client.Create(ctx, "/api/v1/namespaces/default/events", corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: name + ".agent-"},
		// The name as the UID is how kubelet's own events reach `kubectl describe node`.
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: name, UID: types.UID(name)},
		Type:           corev1.EventTypeWarning, Reason: "ProvisioningFailed",
		Message:        strings.ToValidUTF8(message[:min(len(message), longest)], ""),
		Source:         corev1.EventSource{Component: "azure-node-agent", Host: name},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, new(corev1.Event))
}
