package cluster

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/cluster/kubeapi"
)

const (
	annotationRevision = "azure-node-agent/revision"
	annotationVersion  = "azure-node-agent/version"
	annotationPool     = "azure-node-agent/pool"
	annotationWanted   = "azure-node-agent/wanted"
	conditionApplied   = "NodeConfigApplied"
)

// Reason is that of the condition NodeConfigApplied, which is true for Applied and Soaking.
type Reason string

// The reasons.
const (
	Applied       Reason = "Applied"
	InvalidConfig Reason = "InvalidConfig"
	Waiting       Reason = "Waiting"
	Failed        Reason = "Failed"
	RolledBack    Reason = "RolledBack"
	NotInEffect   Reason = "NotInEffect"
	Halted        Reason = "Halted"
	Draining      Reason = "Draining"
	Applying      Reason = "Applying"
	Soaking       Reason = "Soaking"
	// Unreported stands for the lack of the condition.
	Unreported Reason = "Unreported"
)

// ConfigStatus is what the agent says of itself on the Node.
type ConfigStatus struct {
	Revision, Version string
	// Pool is that of the config's rollout. Wanted names a change that the node has read and not finished.
	Pool, Wanted string
	Reason       Reason
	Message      string
}

// ConfigStatus reads back what Publish wrote. Its Reason is empty if no agent has.
func (s NodeState) ConfigStatus() ConfigStatus {
	return ConfigStatus{
		Revision: s.Annotations[annotationRevision], Version: s.Annotations[annotationVersion],
		Pool: s.Annotations[annotationPool], Wanted: s.Annotations[annotationWanted],
		Reason: Reason(s.Applied.Reason), Message: s.Applied.Message,
	}
}

// Publish sends one request if the Node says anything else, and otherwise none.
func (n Node) Publish(ctx context.Context, client *kubeapi.Client, status ConfigStatus) (NodeState, error) {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]string{
		annotationRevision: status.Revision, annotationVersion: status.Version,
		annotationPool: status.Pool, annotationWanted: status.Wanted,
		annotationLabels: spelled(n.ownLabels()), annotationTaints: spelled(n.ownTaints()),
	}
	maps.DeleteFunc(patch.Metadata.Annotations, func(key, value string) bool {
		now, found := n.Annotations[key]
		return now == value && (found || key == annotationPool || key == annotationWanted)
	})
	condition := corev1.NodeCondition{
		Type: conditionApplied, Status: corev1.ConditionFalse, Reason: string(status.Reason),
		Message: shortened(status.Message), LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if status.Reason == Applied || status.Reason == Soaking {
		condition.Status = corev1.ConditionTrue
	}
	if condition.Status == n.Applied.Status {
		condition.LastTransitionTime = n.Applied.LastTransitionTime
		if condition.Reason == n.Applied.Reason && condition.Message == n.Applied.Message &&
			len(patch.Metadata.Annotations) == 0 {
			return n.NodeState, nil
		}
	}
	patch.Status.Conditions = []corev1.NodeCondition{condition}
	// The status takes annotations too.
	return n.patch(ctx, client, "/status", patch)
}
