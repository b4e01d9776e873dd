package kubelet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/step"
)

// The checks that are about what surrounds the node, and not about its config.
const (
	checkCloudController = "cloud-controller"
	checkKubeletPort     = "kubelet-port"
	checkDaemon          = "daemon"
)

// IsAboutConfig reports whether a check's failure means that the config is not in effect.
func IsAboutConfig(check string) bool {
	return check != checkCloudController && check != checkKubeletPort && check != checkDaemon
}

func (s *Steps) NodeObject() step.Step {
	return step.Step{
		Name:    "node",
		Summary: "Add, change and remove the config's labels on the Node",
		Needs:   []string{step.Kubelet, step.TLSBootstrap},
		After:   []string{"api-server"},
		Plan:    s.planNodeObject,
		// The remedy of each is a command, which an undo of the config would make pointless.
		Effects: []resource.Effect{
			{Name: "registered", Advisory: true, Check: s.checkRegistered},
			{Name: "labels", Advisory: true, Check: s.whileManaged(s.onNode(checkLabels))},
			{Name: "taints", Advisory: true, Check: s.whileManaged(s.onNode(checkTaints))},
			{Name: "cluster-kubelet-config", Advisory: true, Check: s.checkClusterConfig},
			{Name: checkCloudController, Advisory: true, Check: s.onNode(checkInitialised)},
			{Name: checkKubeletPort, Advisory: true, Check: s.checkPort},
			{Name: checkDaemon, Advisory: true, Check: s.checkDaemonRuns},
		},
	}
}

// planNodeObject never fails: the checks tell what is left undone.
func (s *Steps) planNodeObject(ctx context.Context) (plan resource.Plan, _ error) {
	s.asksCluster.Store(!s.IsUnattended(ctx))
	switch {
	case s.Config.Kubelet.Unmanaged:
		return resource.Skip("kubelet.unmanaged is set"), nil
	case s.Offline:
		return resource.Skip("--offline does not ask the cluster"), nil
	}
	err := ownnode.With(ctx, s.Host, func(ctx context.Context, kubelet ownnode.Kubelet, node cluster.Node) error {
		if node.IsCordonedFor(cluster.ForReset) {
			plan.Add(s.uncordon(node.Name, cluster.ForReset))
		}
		// A reimage or a reset has taken the turn that would have lifted it.
		if node.IsCordonedFor(cluster.ForRollout) && !s.Host.Exists(s.Host.RolloutTurn()) {
			plan.Add(s.uncordon(node.Name, cluster.ForRollout))
		}
		changes, err := node.PermittedLabelChanges(ctx, kubelet.Client)
		if err == nil && len(changes) > 0 {
			plan.Add(resource.Action{Name: "label node " + node.Name + " " + changes.String(), Run: s.relabel})
		}
		return err
	})
	if errors.Is(err, ownnode.ErrNone) {
		return resource.Skip("there is no Node to ask about"), nil
	} else if err != nil {
		plan.Reason = "the Node is left as it is: " + err.Error()
	}
	return plan, nil
}

func (s *Steps) relabel(ctx context.Context) error {
	if err := ownnode.Relabel(ctx, s.Host); err != nil {
		s.Log.Warnf("cannot label the Node: %v", err)
	}
	return nil
}

// uncordon lets a node that has joined again take pods. What fails here, the next run repeats.
func (s *Steps) uncordon(name string, purpose cluster.Purpose) resource.Action {
	lift := func(ctx context.Context, kubelet ownnode.Kubelet, _ cluster.Node) error {
		_, err := cluster.Self{Name: kubelet.Name, Client: kubelet.Client, Log: s.Log}.Uncordon(ctx, purpose)
		return err
	}
	run := func(ctx context.Context) error {
		if err := ownnode.With(ctx, s.Host, lift); err != nil {
			s.Log.Warnf("cannot uncordon the Node: %v", err)
		}
		return nil
	}
	return resource.Action{Name: "uncordon node " + name + " after a " + string(purpose), Run: run}
}

type check = func(context.Context) error

func (s *Steps) onNode(judge func(cluster.Node) error) check {
	return func(ctx context.Context) error {
		node, err := ownnode.Get(ctx, s.Host)
		if err != nil {
			return inconclusive(err)
		} else if !node.Exists {
			return resource.Unchecked("node %s is not registered", node.Name)
		}
		return judge(node)
	}
}

func (s *Steps) whileManaged(inner check) check {
	return func(ctx context.Context) error {
		if s.Config.Kubelet.Unmanaged {
			return resource.ErrNotApplicable
		}
		return inner(ctx)
	}
}

func checkLabels(node cluster.Node) error {
	changes := node.LabelChanges()
	if len(changes) == 0 {
		return nil
	}
	return fault.New(fault.NodeNotReady, "the Node's labels are not the config's").
		Fix("if `agent run` leaves them so, the cluster forbids a node this change: "+
			"run `kubectl label node %s --overwrite %s`", node.Name, changes)
}

func checkTaints(node cluster.Node) error {
	changes := node.TaintChanges()
	if len(changes) == 0 {
		return nil
	}
	return fault.New(fault.NodeNotReady, "the Node's taints are not the config's, and a node may not change its own").
		Fix("run `kubectl taint node %s --overwrite %s`", node.Name, strings.Join(changes, " "))
}

func checkInitialised(node cluster.Node) error {
	const (
		uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"
		// Every new node has the taint until its cloud-node-manager pod has started.
		grace = time.Minute
	)
	switch {
	case !slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitialized }):
		return nil
	case time.Since(node.CreationTimestamp.Time) < grace:
		return resource.Unchecked("the Node is new, and no cloud controller has initialised it yet")
	}
	return fault.New(fault.NodeNotReady, "no cloud controller has lifted the taint %s, so pods stay Pending",
		uninitialized).
		Fix("check that cloud-node-manager runs on this node; `agent manifests` prints it")
}

func (s *Steps) checkDaemonRuns(ctx context.Context) error {
	const service = "azure-node-agent"
	status, err := s.Host.Services.Status(ctx, service)
	switch {
	case err != nil || !status.Enabled:
		return resource.ErrNotApplicable
	case status.Running || status.Starting:
		return nil
	}
	return fault.New(fault.ServiceStart, "the daemon is enabled but stopped, so nothing follows the config").
		Fix("%s", s.Host.Advice(service).Restart)
}
