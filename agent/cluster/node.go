package cluster

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/cluster/kubeapi"
)

const (
	nodes  = "/api/v1/nodes"
	events = "/api/v1/namespaces/default/events"
)

// NodeState is what the API server says of a Node at one moment.
type NodeState struct {
	Exists bool
	metav1.ObjectMeta
	Taints []corev1.Taint
	// Ready and Applied are the conditions Ready and NodeConfigApplied. Each is zero until it is reported.
	Ready, Applied corev1.NodeCondition
}

// IsReady reports whether the Node may be given pods.
func (s NodeState) IsReady() bool { return s.Exists && s.Ready.Status == corev1.ConditionTrue }

// WhyNotReady is kubelet's own account.
func (s NodeState) WhyNotReady() string {
	return cmp.Or(s.Ready.Message, "kubelet has not reported its status")
}

// nodeObject is the part of a Node that NodeState needs.
type nodeObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Taints []corev1.Taint }
	Status   struct{ Conditions []corev1.NodeCondition }
}

func (n nodeObject) state(exists bool) NodeState {
	state := NodeState{Exists: exists, ObjectMeta: n.Metadata, Taints: n.Spec.Taints}
	for _, condition := range n.Status.Conditions {
		switch condition.Type {
		case corev1.NodeReady:
			state.Ready = condition
		case conditionApplied:
			state.Applied = condition
		default:
		}
	}
	return state
}

func nodePath(name string) string { return nodes + "/" + url.PathEscape(name) }

// GetNode takes a Node that is not registered for no error.
func GetNode(ctx context.Context, client *kubeapi.Client, name string) (NodeState, error) {
	var node nodeObject
	err := client.Get(ctx, nodePath(name), &node)
	if apierrors.IsNotFound(err) {
		return NodeState{}, nil
	}
	return node.state(err == nil), err
}

// WatchNode passes each state of the Node on, until each returns true.
func WatchNode(ctx context.Context, client *kubeapi.Client, name string, each func(NodeState) (done bool)) error {
	return kubeapi.Watch(ctx, client, nodes, name, func(node nodeObject, deleted bool) bool {
		return each(node.state(!deleted))
	})
}

// RecordWarning records an Event on the Node.
func RecordWarning(ctx context.Context, client *kubeapi.Client, name, reason, message string) error {
	return client.Create(ctx, events, warning(name, reason, message), nil)
}

func warning(name, reason, message string) corev1.Event {
	now := metav1.Now()
	return corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: name + ".agent-"},
		// The name as the UID is how kubelet's own events reach `kubectl describe node`.
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: name, UID: types.UID(name)},
		Type:           corev1.EventTypeWarning, Reason: reason,
		Message:        shortened(message),
		Source:         corev1.EventSource{Component: "azure-node-agent", Host: name},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

func shortened(message string) string {
	const longest = 1024
	return strings.ToValidUTF8(message[:min(len(message), longest)], "")
}
