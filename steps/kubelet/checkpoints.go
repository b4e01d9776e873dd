package kubelet

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

// NeedsDrain is in the error of a change that only the node's pods stand in the way of.
const NeedsDrain = "needs a drained node, but"

// checkpointRemovals clears away the checkpoints that would keep kubelet from starting with these
// settings. Running pods would lose their CPUs and memory with them, so the node must be drained.
func (s *Steps) checkpointRemovals(ctx context.Context, wanted kubeletconfig.Effective) ([]resource.Resource, error) {
	var before *kubeletconfig.Effective
	if installed, err := facts.Installed(s.Host); err == nil && installed.Config.Kubelet.Config != nil {
		before = new(kubeletconfig.Layered(installed.Config))
	}
	// A running kubelet could write them again.
	removals := []resource.Resource{resource.Service{Name: step.KubeletService, State: resource.Stopped}}
	var changes []string
	for _, checkpoint := range kubeletconfig.Checkpoints() {
		path := s.Host.Join(wanted.Value("--root-dir"), checkpoint.Name)
		if s.IsWindows() && !s.Host.IsAbs(path) {
			path = "C:" + path
		}
		content, _ := s.Host.Files.ReadFile(path)
		if change := checkpoint.Outdated(content, before, wanted); change != "" {
			changes = append(changes, change)
			removals = append(removals, resource.File{Path: path, Absent: true, Restarts: []string{step.KubeletService}})
		}
	}
	if changes == nil {
		return nil, nil
	}
	return removals, s.requireDrained(ctx, strings.Join(changes, ", and "))
}

func (s *Steps) requireDrained(ctx context.Context, change string) error {
	node, err := s.Node(ctx)
	if err != nil {
		return err
	}
	remedy := "run `kubectl drain " + node.Name + " --ignore-daemonsets`, apply the config again, then uncordon the node"
	switch pods, err := s.podsToDrain(ctx, node.Name); {
	case err != nil:
		return fault.New(fault.CodeOf(err), "%s, which needs a drained node, and its pods cannot be listed: %w", change, err).
			Fix("%s", remedy)
	case len(pods) > 0:
		return fault.New(fault.Usage, "%s, which %s pods such as %s are on it (%d in all)",
			change, NeedsDrain, pods[0], len(pods)).Fix("%s", remedy)
	}
	return nil
}

// podsToDrain leaves out those that a drain leaves. A folder has none, nor has a kubelet with no API server.
func (s *Steps) podsToDrain(ctx context.Context, node string) (names []string, _ error) {
	// The second is that of a node that kubeadm set up.
	kubeconfig, missing := s.Host.Find(s.Paths.Kubeconfig, "/etc/kubernetes/kubelet.conf")
	_, err := s.Host.Services.Status(ctx, step.KubeletService)
	if missing != nil || errors.Is(err, host.ErrUnavailable) || s.Offline {
		return nil, nil
	}
	client, err := s.ClientOf(kubeconfig)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var pods struct {
		Items []struct{ Metadata metav1.ObjectMeta }
	}
	selector := "spec.nodeName=" + node + ",status.phase!=Succeeded,status.phase!=Failed"
	err = client.Get(ctx, "/api/v1/pods?fieldSelector="+url.QueryEscape(selector), &pods)
	for _, pod := range pods.Items {
		ofDaemonSet := slices.ContainsFunc(pod.Metadata.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "DaemonSet"
		})
		if !ofDaemonSet && !metav1.HasAnnotation(pod.Metadata, corev1.MirrorPodAnnotationKey) {
			names = append(names, pod.Metadata.Namespace+"/"+pod.Metadata.Name)
		}
	}
	return names, err
}
