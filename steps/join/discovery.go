package join

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/client-go/tools/clientcmd/api"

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
	setup.Paths.BootstrapKubeconfig, setup.ClusterUnknown = s.Paths.BootstrapKubeconfig, member.Unknown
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
	if member.Unknown {
		plan := resource.Want(resource.File{Path: s.DiscoveryRecordPath(), Keep: true})
		plan.Reason = "unknown: " + member.Flaw.Error()
		plan.Warn("unknown offline: the API server's address and CA, so %s, %s and %s are left out",
			s.DiscoveryRecordPath(), s.Paths.BootstrapKubeconfig, s.Paths.CA)
		plan.Warn("unknown offline: the cluster's kubelet-config, so %s is without it", s.Paths.KubeletConfig)
		return plan, nil
	}
	record, err := json.MarshalIndent(member.Record, "", "  ")
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(resource.File{Path: s.DiscoveryRecordPath(), Content: append(record, '\n'), Mode: 0o644})
	if member.Record.KubeletConfig == nil && s.Config.Cluster.DNSIP == "" {
		plan.Warn("the cluster showed this node no kubelet-config; " +
			"set cluster.dnsIP unless its DNS is at kubelet's configured address")
	}
	plan.Reason = "has joined " + member.Cluster.Server
	switch pem := s.KubeletPEMPath(); {
	case member.Flaw != nil:
		plan.Reason = fmt.Sprintf("joins %s, as %v", member.Cluster.Server, member.Flaw)
		err = s.addBootstrap(&plan, member)
	case !member.Identity.Kubeconfig.Uses(member.Cluster, pem):
		// Kubelet's own kubeconfig is lost, or the cluster has moved.
		user := api.AuthInfo{ClientCertificate: pem, ClientKey: pem}
		err = addForKubelet(&plan, s.Paths.Kubeconfig, entryOf(member.Cluster), "default-auth", user)
	}
	return plan, err
}

// addBootstrap also clears away what kubelet would use in place of asking for a new certificate.
func (s *Steps) addBootstrap(plan *resource.Plan, member facts.Membership) error {
	if byToken := s.Config.Discovery.BootstrapToken; byToken != nil && len(byToken.CACertHashes) == 0 &&
		!s.Config.Cluster.CA.IsSet() {
		plan.Warn("with no CA hash, anyone who has the token can pose as the cluster")
	}
	var user api.AuthInfo
	cluster := entryOf(member.Cluster)
	user, cluster.Extensions = member.Credentials.ForKubelet()
	err := addForKubelet(plan, s.Paths.BootstrapKubeconfig, cluster, "tls-bootstrap-token-user", user)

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

func entryOf(cluster discovery.Cluster) api.Cluster {
	return api.Cluster{Server: cluster.Server, CertificateAuthorityData: []byte(cluster.CA)}
}

// addForKubelet hands kubelet a kubeconfig, which is its own from then on.
func addForKubelet(plan *resource.Plan, path string, cluster api.Cluster, name string, user api.AuthInfo) error {
	file, err := step.KubeconfigFile(path, "kubernetes", name, cluster, user)
	file.Content = append([]byte(host.Banner), file.Content...)
	file.HandOver, file.NamesServer, file.Restarts = true, true, []string{step.KubeletService}
	plan.Add(file)
	return err
}
