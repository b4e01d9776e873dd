package join

import (
	"context"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

func (s *Steps) NodeManager() step.Step {
	return step.Step{
		Name:    "node-manager",
		Summary: "Give cloud-node-manager on Windows a kubeconfig that needs no other file",
		Needs:   []string{step.TLSBootstrap},
		Plan:    s.planNodeManager,
	}
}

func (s *Steps) planNodeManager(ctx context.Context) (plan resource.Plan, err error) {
	if s.Paths.PodKubeconfig == "" {
		return resource.Skip("only Windows nodes need it"), nil
	}
	node, err := s.Node(ctx)
	if err != nil {
		return plan, err
	}
	plan, err = s.planPodKubeconfig(ctx, node)
	if s.NodeManagerAwaitsReady() {
		wait := kubeletwait.Wait{
			Given: s.Given, Node: node.Name, Goal: config.WaitReady, Planned: time.Now(), Refusal: s.BootstrapRefusal,
		}
		plan.Add(resource.Check{Name: "kubelet is ready", Run: wait.Run})
	}
	if kubeletconfig.UsesExternalProvider(s.Config.Kubelet.Flags) {
		s.warnOfNodeManager(ctx, &plan)
	}
	return plan, err
}

// planPodKubeconfig copies the certificate that kubelet has now, so each run follows a rotation.
// Kubelet's own kubeconfig will not do for a pod: it names a link to another file. Nor may kubelet
// be given the copy: once that had expired it would not start, whatever it had rotated to since.
func (s *Steps) planPodKubeconfig(ctx context.Context, node facts.Node) (resource.Plan, error) {
	if s.Config.Discovery == nil {
		return resource.Skip("it shares kubelet's, %s", s.Paths.PodKubeconfig), nil
	}
	identity, err := s.KubeletIdentity()
	if err != nil {
		return resource.Plan{}, err
	}
	if flaw := identity.Check(node.Name, time.Now()); flaw != nil {
		return resource.Skip("%s follows the TLS bootstrap: %v", s.Paths.PodKubeconfig, flaw), nil
	}
	file, err := s.podKubeconfig(ctx, identity.PEM)
	return resource.Plan{Reason: "a copy of kubelet's current certificate", Resources: []resource.Resource{file}}, err
}

// warnOfNodeManager names what would keep cloud-node-manager from taking the node's taint off.
func (s *Steps) warnOfNodeManager(ctx context.Context, plan *resource.Plan) {
	write := s.Config.CloudProvider.Write
	if write == config.WriteWithoutCredentials || write == config.WriteNever && !s.KeepsOwnAzureJSON() {
		if cloud, err := s.Cloud(ctx); err == nil && cloud.Name == metadata.StackHubCloud {
			plan.Warn("on Azure Stack Hub cloud-node-manager needs the credentials in %s, but cloudProvider.write is %s",
				s.Paths.CloudConfig, write)
		}
	}
}
