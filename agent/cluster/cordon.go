package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
)

const (
	annotationCordon = "azure-node-agent/cordon"
	// fieldManager is how the API server records the agent's writes. It takes the name from the User-Agent.
	fieldManager = "azure-node-agent"
)

// Purpose is why the agent has cordoned the Node. There may be several at once, and the cordon lasts as long as any.
type Purpose string

// The purposes.
const (
	ForDrain       Purpose = "drain"
	ForMaintenance Purpose = "maintenance"
	ForRollout     Purpose = "rollout"
	ForReset       Purpose = "reset"
)

// Cordon is how the Node stands. One that is cordoned for no purpose is someone else's to uncordon.
type Cordon struct {
	Cordoned bool      `json:"cordoned"`
	Purposes []Purpose `json:"purposes,omitempty"`
}

// IsForeign reports whether someone else has cordoned the Node.
func (c Cordon) IsForeign() bool { return c.Cordoned && len(c.Purposes) == 0 }

// IsCordonedFor goes by the agent's note alone. Uncordon checks that the cordon is still the agent's.
func (s NodeState) IsCordonedFor(purpose Purpose) bool {
	return slices.Contains(purposesIn(s.Annotations[annotationCordon]), purpose)
}

func purposesIn(note string) (purposes []Purpose) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(note, ",", " ")) {
		purposes = append(purposes, Purpose(word))
	}
	return purposes
}

// Cordon keeps new pods off the Node. It leaves someone else's cordon as theirs.
func (s Self) Cordon(ctx context.Context, purpose Purpose) error {
	_, registered, err := s.changeCordon(ctx, func(held []Purpose) []Purpose {
		return slices.Compact(slices.Sorted(slices.Values(append(held, purpose))))
	})
	if err == nil && !registered {
		return fault.New(fault.Drain, "the Node %s %w", s.Name, ErrNotRegistered).
			Fix("it can have no pods to drain; `agent doctor` tells why kubelet has not registered")
	}
	return err
}

// Uncordon ends the given purposes, or with none all of the agent's. It returns how the Node then stands.
func (s Self) Uncordon(ctx context.Context, purposes ...Purpose) (Cordon, error) {
	cordon, _, err := s.changeCordon(ctx, func(held []Purpose) []Purpose {
		return slices.DeleteFunc(held, func(p Purpose) bool { return len(purposes) == 0 || slices.Contains(purposes, p) })
	})
	return cordon, err
}

// changeCordon writes only if the Node must change, and only to the version of it that it has read.
func (s Self) changeCordon(
	ctx context.Context, change func(held []Purpose) []Purpose,
) (wanted Cordon, registered bool, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		var node schedulingView
		err := s.Client.Get(ctx, nodePath(s.Name), &node)
		if registered = err == nil; apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		if wanted = node.cordon(); !wanted.IsForeign() {
			wanted.Purposes = change(wanted.Purposes)
			wanted.Cordoned = len(wanted.Purposes) > 0
		}
		note := strings.Join(texts(wanted.Purposes), ", ")
		if wanted.Cordoned == node.Spec.Unschedulable && note == node.Metadata.Annotations[annotationCordon] {
			return nil
		}
		var patch cordonPatch
		patch.Metadata.ResourceVersion, patch.Spec.Unschedulable = node.Metadata.ResourceVersion, wanted.Cordoned
		if patch.Metadata.Annotations = map[string]*string{annotationCordon: nil}; note != "" {
			patch.Metadata.Annotations[annotationCordon] = &note
		}
		if err = s.Client.Patch(ctx, nodePath(s.Name), patch); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return kubeapi.Transient(err)
		}
		return err
	})
	return wanted, registered, err
}

func texts(purposes []Purpose) (all []string) {
	for _, purpose := range purposes {
		all = append(all, string(purpose))
	}
	return all
}

type cordonPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
}

// schedulingView is the part of a Node that tells who has cordoned it.
type schedulingView struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Unschedulable bool }
}

// cordon does not trust the annotation alone: `kubectl uncordon` leaves it, and a later `kubectl cordon` is not ours.
func (n schedulingView) cordon() Cordon {
	cordon := Cordon{Cordoned: n.Spec.Unschedulable}
	if cordon.Cordoned && !slices.ContainsFunc(n.Metadata.ManagedFields, isForeignCordon) {
		cordon.Purposes = purposesIn(n.Metadata.Annotations[annotationCordon])
	}
	return cordon
}

func isForeignCordon(writer metav1.ManagedFieldsEntry) bool {
	var written struct {
		Spec struct {
			Unschedulable *struct{} `json:"f:unschedulable"`
		} `json:"f:spec"`
	}
	return writer.Manager != fieldManager && writer.FieldsV1 != nil &&
		json.Unmarshal(writer.FieldsV1.GetRawBytes(), &written) == nil && written.Spec.Unschedulable != nil
}
