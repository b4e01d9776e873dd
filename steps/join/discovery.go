package join

import (
	"context"
	"fmt"
	"maps"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/steps/step"
)

const stepDiscovery = "discovery"

func (s *Steps) Discovery() step.Step {
	return step.Step{
		Name:     stepDiscovery,
		Summary:  "Find and verify the cluster, and give kubelet a token to join it with",
		Needs:    []string{step.Preflight},
		Before:   []string{step.Certificates, step.Kubelet},
		Plan:     s.planDiscovery,
		Validate: s.validateDiscovery,
		Kubelet:  s.tellKubeletOfDiscovery,
	}
}

func (s *Steps) validateDiscovery(found *step.Findings) {
	at := config.Field{"discovery"}
	switch {
	case s.Config.Discovery == nil:
	case s.IsControlPlane():
		found.Errorf(at, "is for workers; a control plane has its own CA")
	case s.Config.Kubelet.Unmanaged:
		found.Errorf(at, "cannot be used with kubelet.unmanaged, because it must set kubelet's kubeconfig")
	}
}

func (s *Steps) tellKubeletOfDiscovery(ctx context.Context, setup *facts.KubeletSetup) error {
	if s.Config.Discovery == nil {
		return nil
	}
	member, err := s.Membership(ctx)
	if err != nil {
		return err
	}
	fields, err := member.Record.KubeletFields()
	maps.Copy(setup.ClusterConfig, fields)
	setup.Paths.BootstrapKubeconfig = s.Paths.BootstrapKubeconfig
	return err
}

func (s *Steps) planDiscovery(ctx context.Context) (resource.Plan, error) {
	if s.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := s.Membership(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	record, err := member.Record.Encode()
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(resource.File{Path: s.DiscoveryRecordPath(), Content: record, Mode: 0o644})
	if member.Record.KubeletConfig == nil && s.Config.Cluster.DNSIP == "" {
		plan.Warn("the cluster showed this node no kubelet-config; " +
			"set cluster.dnsIP unless its DNS is at kubelet's configured address")
	}
	if member.Flaw == nil {
		plan.Reason = "has joined " + member.Cluster.Server
		err = s.addNodeKubeconfig(&plan, member)
	} else {
		plan.Reason = fmt.Sprintf("joins %s, as %v", member.Cluster.Server, member.Flaw)
		err = s.addBootstrap(&plan, member)
	}
	return plan, err
}

// addNodeKubeconfig leaves kubelet's own kubeconfig alone, unless it is lost or the cluster has moved.
func (s *Steps) addNodeKubeconfig(plan *resource.Plan, member facts.Membership) error {
	if member.Identity.Kubeconfig.Uses(member.Cluster, s.KubeletPEMPath()) {
		return nil
	}
	content, err := discovery.NodeKubeconfig(member.Cluster, s.KubeletPEMPath())
	plan.Add(kubeconfigForKubelet(s.Paths.Kubeconfig, content))
	return err
}

// addBootstrap also clears away what kubelet would use in place of asking for a new certificate.
func (s *Steps) addBootstrap(plan *resource.Plan, member facts.Membership) error {
	if byToken := s.Config.Discovery.BootstrapToken; byToken != nil && len(byToken.CACertHashes) == 0 &&
		!s.Config.Cluster.CA.IsSet() {
		plan.Warn("with no CA hash, anyone who has the token can pose as the cluster")
	}
	content, err := discovery.BootstrapKubeconfig(member.Cluster, member.Credentials)
	plan.Add(kubeconfigForKubelet(s.Paths.BootstrapKubeconfig, content))

	remove := func(path string) {
		if s.Host.Exists(path) {
			plan.Add(resource.File{Path: path, Absent: true, Restarts: []string{step.KubeletService}})
		}
	}
	// Kubelet writes its kubeconfig before its request is approved.
	if member.Identity.PEM != nil || !member.Identity.Kubeconfig.Uses(member.Cluster, s.KubeletPEMPath()) {
		remove(s.Paths.Kubeconfig)
	}
	remove(s.KubeletPEMPath())
	if link, _ := s.Host.Files.Stat(s.KubeletPEMPath()); link.Link != "" &&
		s.Host.Dir(link.Link) == s.Paths.KubeletCertDir {
		remove(s.Host.Join(link.Link))
	}
	return err
}

func kubeconfigForKubelet(path string, content []byte) resource.File {
	return resource.File{
		Path: path, Content: append([]byte(host.Banner), content...), Mode: 0o600,
		HandOver: true, NamesServer: true, Restarts: []string{step.KubeletService}, Show: step.OutlineKubeconfig,
	}
}
