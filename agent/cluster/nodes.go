package cluster

import (
	"context"

	"azure-node-agent/agent/cluster/kubeapi"
)

// ListNodes is for an operator: a node may read no Node but its own.
func ListNodes(ctx context.Context, client *kubeapi.Client, selector string) ([]NodeState, error) {
	objects, err := kubeapi.List[nodeObject](ctx, client, nodes, selector)
	return statesOf(objects), err
}

// MirrorNodes passes on what ListNodes returns, and again after each change, until the watch ends.
func MirrorNodes(ctx context.Context, client *kubeapi.Client, selector string, each func([]NodeState)) error {
	return kubeapi.Mirror(ctx, client, nodes, selector, func(node nodeObject) string { return node.Metadata.Name },
		func(objects []nodeObject) { each(statesOf(objects)) })
}

func statesOf(objects []nodeObject) []NodeState {
	states := make([]NodeState, len(objects))
	for i, object := range objects {
		states[i] = object.state(true)
	}
	return states
}
