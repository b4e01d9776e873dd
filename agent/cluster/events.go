package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"azure-node-agent/agent/cluster/kubeapi"
)

// The condition and its reasons are named as on AKS.
const conditionVMEvent = "VMEventScheduled"

// ShowVMEvents sets the condition VMEventScheduled: true with a description of the events, and false without one.
// It makes one attempt, and writes only what differs.
func (s Self) ShowVMEvents(ctx context.Context, description string) error {
	var node nodeObject
	if err := s.Client.Get(ctx, nodePath(s.Name), &node); err != nil {
		return err
	}
	wanted := corev1.NodeCondition{
		Type: conditionVMEvent, Status: corev1.ConditionFalse, Reason: "NoVMEventScheduled",
		Message: "VM has no scheduled event", LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if description != "" {
		wanted.Status, wanted.Reason, wanted.Message = corev1.ConditionTrue, conditionVMEvent, shortened(description)
	}
	for _, now := range node.Status.Conditions {
		if now.Type == wanted.Type && now.Status == wanted.Status {
			if wanted.LastTransitionTime = now.LastTransitionTime; now.Message == wanted.Message {
				return nil
			}
		}
	}
	return patchCondition(ctx, s, wanted)
}

// HideVMEvents removes the condition, unless another program keeps it. It makes one attempt.
func (s Self) HideVMEvents(ctx context.Context) error {
	node, err := GetNode(ctx, s.Client, s.Name)
	if err != nil || !slices.ContainsFunc(node.ManagedFields, wroteVMEvents) {
		return err
	}
	return patchCondition(ctx, s, struct {
		Type  string `json:"type"`
		Patch string `json:"$patch"`
	}{conditionVMEvent, "delete"})
}

func wroteVMEvents(writer metav1.ManagedFieldsEntry) bool {
	return writer.Manager == fieldManager && writer.FieldsV1 != nil &&
		bytes.Contains(writer.FieldsV1.GetRawBytes(), []byte(conditionVMEvent))
}

func patchCondition[T any](ctx context.Context, s Self, condition T) error {
	var patch struct {
		Status struct {
			Conditions []T `json:"conditions"`
		} `json:"status"`
	}
	patch.Status.Conditions = []T{condition}
	return s.Client.Do(ctx, kubeapi.Request{
		Method: http.MethodPatch, Path: nodePath(s.Name) + "/status", Body: patch, Patch: types.StrategicMergePatchType,
	}, nil)
}

// WarnOnce records an Event on the Node, unless the cluster still has one with this reason about this subject.
// It makes one attempt.
func (s Self) WarnOnce(ctx context.Context, subject, reason, message string) error {
	event, digest := warning(s.Name, reason, message), sha256.Sum256([]byte(s.Name+" "+reason+" "+subject))
	event.ObjectMeta = metav1.ObjectMeta{Name: fmt.Sprintf("azure-node-agent.%x", digest[:12])}
	if err := s.Client.Create(ctx, events, event, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
