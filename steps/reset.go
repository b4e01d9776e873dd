package steps

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/join"
	"azure-node-agent/steps/runtime"
	"azure-node-agent/steps/step"
)

// Reset returns the graph that takes a node apart. It asks for no file, so the engine then removes
// or restores all that the agent wrote.
func Reset(node host.View) []resource.Step {
	// The daemon would provision the node again at once. It stays enabled for the next boot.
	return resetAfter(node, resource.Service{Name: "azure-node-agent", State: resource.Stopped})
}

// ResetByDaemon is Reset for the daemon, which must not stop itself.
func ResetByDaemon(node host.View) []resource.Step { return resetAfter(node) }

func resetAfter(node host.View, first ...resource.Resource) []resource.Step {
	stop := func(context.Context) (resource.Plan, error) {
		plan := resource.Want(first...)
		for _, name := range []string{step.KubeletService, "etcd", host.GuardService} {
			if node.Wrote(node.ServiceDefinition(name)) {
				plan.Add(resource.Service{Name: name, State: resource.Disabled})
			} else if name == step.KubeletService {
				plan.Add(resource.Service{Name: name, State: resource.Stopped})
			}
		}
		return plan, nil
	}
	steps := []resource.Step{
		{Name: "stop", Summary: "Stop the daemon and kubelet", Plan: stop},
		{
			Name: "remove-identity", Summary: "Remove the certificates that kubelet got for itself", Needs: []string{"stop"},
			Plan: func(context.Context) (resource.Plan, error) {
				return resource.Want(join.IdentityRemovals(node)...), nil
			},
		},
	}
	return append(steps, runtime.Reset(node, "remove-identity")...)
}

// reachTimeout is how long a reset gives the API server, before it goes on without a drain.
const reachTimeout = 10 * time.Second

// DrainForReset returns the step that comes first, while kubelet still runs. It fails only if a drain is held up.
func DrainForReset(node host.View, log logrus.FieldLogger) resource.Step {
	plan := func(ctx context.Context) (resource.Plan, error) {
		self, err := Self(node, log)
		if err != nil {
			return resource.Skip("there is no Node to drain"), nil
		}
		defer self.Close()
		if registered, err := canDrain(ctx, node, self); err != nil {
			plan := resource.Skip("the node cannot be drained")
			plan.Warn("the pods are stopped without a drain: %v", err)
			return plan, nil
		} else if !registered {
			return resource.Skip("node %s is not registered", self.Name), nil
		}
		run := func(ctx context.Context) error { return drainForReset(ctx, self) }
		return resource.Want(resource.Action{Name: "drain node " + self.Name, Run: run}), nil
	}
	return resource.Step{Name: "drain", Summary: "Cordon the node and evict its pods", Plan: plan}
}

func canDrain(ctx context.Context, node host.View, self cluster.Self) (registered bool, _ error) {
	if kubelet, err := node.Services.Status(ctx, step.KubeletService); err != nil || !kubelet.Running {
		return false, errors.New("kubelet is not running")
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	var state cluster.NodeState
	err := kubeapi.Retry(ctx, self.Log, func(ctx context.Context) (err error) {
		state, err = cluster.GetNode(ctx, self.Client, self.Name)
		return err
	})
	return state.Exists, err
}

func drainForReset(ctx context.Context, self cluster.Self) error {
	defer self.Close()
	err := self.Drain(ctx, cluster.ForReset, func(progress cluster.DrainProgress) {
		if len(progress.Remaining) > 0 {
			self.Log.Info(progress)
		}
	})
	if err == nil || errors.Is(err, cluster.ErrNotRegistered) {
		return nil
	}
	// The node stays, so it takes pods again. Should this fail, the next run does it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reachTimeout)
	defer cancel()
	_, _ = self.Uncordon(ctx, cluster.ForReset)
	return fault.New(fault.Drain, "%w", err).
		Fix("nothing was reset; let the pods go or raise --timeout, or pass --no-drain to stop them regardless")
}

// NodeName returns the name of the Node that kubelet has credentials for, or "".
func NodeName(node host.View) string {
	kubelet, err := ownnode.Connect(node)
	if err != nil {
		return ""
	}
	kubelet.Client.Close()
	return kubelet.Name
}
