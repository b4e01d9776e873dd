package cluster

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/cluster/kubeapi"
)

// These list the label keys that are the agent's, and the config's taints that the Node has been seen to have.
const (
	annotationLabels = "azure-node-agent/labels"
	annotationTaints = "azure-node-agent/taints"
)

// Marks are labels, and taints as kubectl spells them.
type Marks struct {
	Labels map[string]string
	Taints []string
}

// Node is this machine's Node beside what its config asks for.
type Node struct {
	NodeState
	Wanted Marks
	// Registered is what kubelet gave the Node. It stands in for annotations that the Node does not have yet.
	Registered Marks
}

// LabelChanges is a merge patch: nil removes a label.
type LabelChanges map[string]*string

// String gives the arguments of `kubectl label`.
func (c LabelChanges) String() string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if c[key] == nil {
			words = append(words, key+"-")
		} else {
			words = append(words, key+"="+*c[key])
		}
	}
	return strings.Join(words, " ")
}

func (n Node) listed(annotation string, otherwise []string) sets.Set[string] {
	if list, found := n.Annotations[annotation]; found {
		return sets.New(strings.Fields(list)...)
	}
	return sets.New(otherwise...)
}

func spelled(list sets.Set[string]) string { return strings.Join(sets.List(list), " ") }

// ownLabels are those on the Node that the agent put there, or that are as the config asks.
func (n Node) ownLabels() sets.Set[string] {
	own := n.listed(annotationLabels, slices.Collect(maps.Keys(n.Registered.Labels)))
	for key, value := range n.Wanted.Labels {
		if n.Labels[key] == value {
			own.Insert(key)
		}
	}
	return own.Intersection(sets.KeySet(n.Labels))
}

// LabelChanges returns what keeps the Node from having the config's labels, and no others of the agent's.
func (n Node) LabelChanges() LabelChanges {
	changes := LabelChanges{}
	for key := range n.ownLabels().Difference(sets.KeySet(n.Wanted.Labels)) {
		changes[key] = nil
	}
	for key, value := range n.Wanted.Labels {
		if now, found := n.Labels[key]; !found || now != value {
			changes[key] = &value
		}
	}
	return changes
}

// PermittedLabelChanges leaves out those that the cluster refuses, which would take the rest with them.
// It changes nothing.
func (n Node) PermittedLabelChanges(ctx context.Context, client *kubeapi.Client) (LabelChanges, error) {
	isRefusal := func(err error) bool {
		return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	}
	try := func(changes LabelChanges) error {
		_, err := n.patch(ctx, client, "?dryRun=All", nodePatch{Metadata: metadataPatch{Labels: changes}})
		return err
	}
	changes := n.LabelChanges()
	if len(changes) == 0 {
		return nil, nil
	}
	if err := try(changes); !isRefusal(err) {
		return changes, err
	}
	for key, value := range changes {
		if err := try(LabelChanges{key: value}); isRefusal(err) {
			delete(changes, key)
		} else if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// Relabel makes the changes, and in the same request notes which labels are then the agent's.
func (n Node) Relabel(ctx context.Context, client *kubeapi.Client, changes LabelChanges) (NodeState, error) {
	own := n.ownLabels()
	for key, value := range changes {
		if own.Delete(key); value != nil {
			own.Insert(key)
		}
	}
	annotations := map[string]string{annotationLabels: spelled(own)}
	return n.patch(ctx, client, "", nodePatch{Metadata: metadataPatch{Labels: changes, Annotations: annotations}})
}

func (n Node) taints() sets.Set[string] {
	taints := sets.New[string]()
	for _, taint := range n.Taints {
		taints.Insert(taint.ToString())
	}
	return taints
}

// ownTaints keeps one that the config still has though the Node does not: a controller has lifted that.
func (n Node) ownTaints() sets.Set[string] {
	own, wanted := n.listed(annotationTaints, n.Registered.Taints), sets.New(n.Wanted.Taints...)
	return own.Intersection(wanted).Union(own.Union(wanted).Intersection(n.taints()))
}

// TaintChanges returns the arguments of `kubectl taint` that the config calls for. A node may not make them.
func (n Node) TaintChanges() (words []string) {
	slot := func(taint string) string {
		pair, effect, _ := strings.Cut(taint, ":")
		key, _, _ := strings.Cut(pair, "=")
		return key + ":" + effect
	}
	own, wanted := n.ownTaints(), sets.New(n.Wanted.Taints...)
	words = sets.List(wanted.Difference(own))
	for _, taint := range sets.List(own.Difference(wanted)) {
		if !slices.ContainsFunc(n.Wanted.Taints, func(other string) bool { return slot(other) == slot(taint) }) {
			words = append(words, slot(taint)+"-")
		}
	}
	return words
}

type nodePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Status   struct {
		Conditions []corev1.NodeCondition `json:"conditions"`
	} `json:"status,omitzero"`
}

type metadataPatch struct {
	Labels      LabelChanges      `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// patch merges conditions by their type, and so leaves kubelet's alone.
func (n Node) patch(ctx context.Context, client *kubeapi.Client, suffix string, patch nodePatch) (NodeState, error) {
	var patched nodeObject
	err := client.Do(ctx, kubeapi.Request{
		Method: http.MethodPatch, Path: nodePath(n.Name) + suffix, Body: patch, Patch: types.StrategicMergePatchType,
	}, &patched)
	return patched.state(err == nil), err
}
