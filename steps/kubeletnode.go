package steps

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"azure-node-agent/agent/cluster/kubeapi"
)

// nodeObject is the part of a Node that the wait reads.
type nodeObject struct {
	Status struct {
		Conditions []nodeCondition `json:"conditions"`
	} `json:"status"`
}

type nodeCondition struct {
	Type      string    `json:"type"`
	Status    string    `json:"status"`
	Message   string    `json:"message"`
	Heartbeat time.Time `json:"lastHeartbeatTime"`
}

func (n nodeObject) ready() nodeCondition {
	for _, condition := range n.Status.Conditions {
		if condition.Type == "Ready" {
			return condition
		}
	}
	return nodeCondition{}
}

// nodeSighting is the state of this machine's Node.
type nodeSighting struct {
	exists bool
	ready  nodeCondition
	// changed is set once the condition differs from what it was when first seen.
	changed bool
}

func (s nodeSighting) isReady() bool { return s.exists && s.ready.Status == "True" }

// reportedSince tells a new kubelet's report from what the one before it left. The heartbeat
// alone cannot, as it counts whole seconds.
func (s nodeSighting) reportedSince(start time.Time) bool {
	return s.changed || s.ready.Heartbeat.After(start)
}

func (s nodeSighting) whyNotReady() string {
	return cmp.Or(s.ready.Message, "kubelet has not reported its status")
}

// noCredentialsError is a kubeconfig that kubelet cannot use yet.
type noCredentialsError struct{ error }

// followNode sends each state of the Node. It returns a failure that will not pass or, when ctx
// ends, the one that was keeping it from the Node, if any.
func (in *inputs) followNode(ctx context.Context, name string, sightings chan<- nodeSighting) error {
	const nodes = "/api/v1/nodes"
	var (
		first     *nodeCondition
		following bool
	)
	send := func(event kubeapi.Event[nodeObject]) (done bool) {
		ready := event.Object.ready()
		if first == nil {
			first = &ready
		}
		changed := ready.Status != first.Status || !ready.Heartbeat.Equal(first.Heartbeat)
		select {
		case sightings <- nodeSighting{exists: !event.Deleted, ready: ready, changed: changed}:
			return false
		case <-ctx.Done():
			return true
		}
	}
	err := kubeapi.Retry(ctx, in.Log, func(ctx context.Context) error {
		client, err := in.awaitKubeletClient(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		var node nodeObject
		if err = client.Get(ctx, nodes+"/"+name, &node); err != nil && !kubeapi.IsNotFound(err) {
			return err
		}
		send(kubeapi.Event[nodeObject]{Object: node, Deleted: err != nil})
		err = kubeapi.Watch(ctx, client, nodes, name, send)
		following = ctx.Err() != nil
		return err
	})
	if following {
		return nil
	}
	return err
}

// awaitKubeletClient waits out a TLS bootstrap, during which the kubeconfig or the certificate
// that it names is missing.
func (in *inputs) awaitKubeletClient(ctx context.Context) (*kubeapi.Client, error) {
	var last error
	client, err := backoff.Retry(ctx, func() (client *kubeapi.Client, _ error) {
		client, last = in.kubeletClient()
		return client, last
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, Multiplier: 1.05, MaxInterval: time.Second,
	}))
	if err != nil {
		return nil, noCredentialsError{last}
	}
	return client, nil
}
