package kubeletwait

import (
	"cmp"
	"context"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/ownnode"
)

// nodeSighting is the state of this machine's Node.
type nodeSighting struct {
	cluster.NodeState
	// changed is set once the Ready condition differs from what it was when first seen.
	changed bool
}

// reportedSince tells a new kubelet's report from what the one before it left. The heartbeat
// alone cannot, as it counts whole seconds.
func (s nodeSighting) reportedSince(start time.Time) bool {
	return s.changed || s.Ready.LastHeartbeatTime.After(start)
}

// noCredentialsError is a kubeconfig that kubelet cannot use yet.
type noCredentialsError struct{ error }

// followNode sends each state of the Node, if the goal needs one. It returns a failure that will not
// pass or, when ctx ends, the one that was keeping it from the Node, if any.
func (w Wait) followNode(ctx context.Context, sightings chan<- nodeSighting) error {
	if !w.NeedsNode() {
		<-ctx.Done()
		return nil
	}
	var first *cluster.NodeState
	send := func(now cluster.NodeState) (done bool) {
		ownnode.Saw(ctx, w.Node, now)
		first = cmp.Or(first, &now)
		changed := now.Ready.Status != first.Ready.Status ||
			!now.Ready.LastHeartbeatTime.Equal(&first.Ready.LastHeartbeatTime)
		select {
		case sightings <- nodeSighting{now, changed}:
			return false
		case <-ctx.Done():
			return true
		}
	}
	return kubeapi.Retry(ctx, w.Log, func(ctx context.Context) error {
		client, err := Client(ctx, w.Given)
		if err != nil {
			return err
		}
		defer client.Close()
		now, err := cluster.GetNode(ctx, client, w.Node)
		if err != nil {
			return err
		}
		send(now)
		if err := cluster.WatchNode(ctx, client, w.Node, send); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

// Client acts as kubelet. It waits out a TLS bootstrap, during which the kubeconfig or the
// certificate that it names is missing.
func Client(ctx context.Context, given facts.Given) (*kubeapi.Client, error) {
	schedule := retry.Schedule{First: 20 * time.Millisecond, Growth: 1.05, Longest: time.Second}
	client, err := retry.Value(ctx, schedule, func(context.Context) (*kubeapi.Client, error) {
		return given.ClientOf(given.KubeletKubeconfig())
	})
	if err != nil {
		return nil, noCredentialsError{err}
	}
	return client, nil
}
