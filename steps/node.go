package steps

import (
	"context"
	"errors"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/kubelet"
	"azure-node-agent/steps/system"
)

// RememberNode returns a context under which a run, its checks and TellNode share one request for the Node.
func RememberNode(ctx context.Context) context.Context { return ownnode.Remember(ctx) }

// IsAboutConfig reports whether a check's failure means that the config is not in effect.
func IsAboutConfig(check string) bool {
	return check != system.CheckPodIsolation && kubelet.IsAboutConfig(check)
}

// RelabelNode does the node step's work after a rollback, which puts back files and runs no action.
func RelabelNode(ctx context.Context, node host.View) error {
	return unlessNoNode(ownnode.Relabel(ctx, node))
}

// TellNode sets the Node's annotations and condition, if there is a Node and they differ.
func TellNode(ctx context.Context, node host.View, status cluster.ConfigStatus) error {
	return unlessNoNode(ownnode.With(ctx, node, func(ctx context.Context, as ownnode.Kubelet, own cluster.Node) error {
		if !own.Exists {
			return nil
		}
		state, err := own.Publish(ctx, as.Client, status)
		if err == nil {
			ownnode.Saw(ctx, as.Name, state)
		}
		return err
	}))
}

func unlessNoNode(err error) error {
	if errors.Is(err, ownnode.ErrNone) {
		return nil
	}
	return err
}
