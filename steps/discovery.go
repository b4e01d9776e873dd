package steps

import (
	"context"
	"fmt"
	"maps"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/discovery"
)

const stepDiscovery = "discovery"

func discoveryStep() step {
	return step{
		name:     stepDiscovery,
		summary:  "Find and verify the cluster, and give kubelet a token to join it with",
		needs:    []string{stepPreflight},
		before:   []string{stepCertificates, stepKubelet},
		plan:     planDiscovery,
		validate: validateDiscovery,
		kubelet:  tellKubeletOfDiscovery,
	}
}

func validateDiscovery(in *inputs) config.Findings {
	at := config.Field{"discovery"}
	switch {
	case in.Config.Discovery == nil:
	case in.isControlPlane():
		return config.Findings{in.Config.Errorf(at, "is for workers; a control plane has its own CA")}
	case in.Config.Kubelet.Unmanaged:
		return config.Findings{in.Config.Errorf(at, "cannot be used with kubelet.unmanaged, because it must set kubelet's kubeconfig")}
	}
	return nil
}

func tellKubeletOfDiscovery(ctx context.Context, in *inputs, setup *kubeletSetup) error {
	if in.Config.Discovery == nil {
		return nil
	}
	member, err := in.membership(ctx)
	if err != nil {
		return err
	}
	fields, err := member.record.KubeletFields()
	maps.Copy(setup.ClusterConfig, fields)
	setup.Paths.BootstrapKubeconfig = in.paths.BootstrapKubeconfig
	return err
}

func (in *inputs) discoveredCluster(ctx context.Context) (cluster, error) {
	member, err := in.membership(ctx)
	return cluster{server: member.cluster.Server, ca: []byte(member.cluster.CA)}, err
}

func planDiscovery(ctx context.Context, in *inputs) (resource.Plan, error) {
	if in.Config.Discovery == nil {
		return resource.Skip("the config has no discovery"), nil
	}
	member, err := in.membership(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	record, err := member.record.Encode()
	if err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(resource.File{Path: in.discoveryRecordPath(), Content: record, Mode: 0o644})
	if member.record.KubeletConfig == nil && in.Config.Cluster.DNSIP == "" {
		plan.Warn("the cluster showed this node no kubelet-config; set cluster.dnsIP unless its DNS is at kubelet's configured address")
	}
	if member.flaw == nil {
		plan.Reason = "has joined " + member.cluster.Server
		err = addNodeKubeconfig(&plan, in, member)
	} else {
		plan.Reason = fmt.Sprintf("joins %s, as %v", member.cluster.Server, member.flaw)
		err = addBootstrap(&plan, in, member)
	}
	return plan, err
}

// addNodeKubeconfig leaves kubelet's own kubeconfig alone, unless it is lost or the cluster has moved.
func addNodeKubeconfig(plan *resource.Plan, in *inputs, member membership) error {
	if member.identity.Kubeconfig.Uses(member.cluster, in.kubeletPEMPath()) {
		return nil
	}
	content, err := discovery.NodeKubeconfig(member.cluster, in.kubeletPEMPath())
	plan.Add(kubeconfigForKubelet(in.paths.Kubeconfig, content))
	return err
}

// addBootstrap also clears away what kubelet would use in place of asking for a new certificate.
func addBootstrap(plan *resource.Plan, in *inputs, member membership) error {
	if byToken := in.Config.Discovery.BootstrapToken; byToken != nil && len(byToken.CACertHashes) == 0 && !in.Config.Cluster.CA.IsSet() {
		plan.Warn("with no CA hash, anyone who has the token can pose as the cluster")
	}
	content, err := discovery.BootstrapKubeconfig(member.cluster, member.credentials)
	plan.Add(kubeconfigForKubelet(in.paths.BootstrapKubeconfig, content))

	remove := func(path string) {
		if in.Host.Exists(path) {
			plan.Add(resource.File{Path: path, Absent: true, Restarts: []string{kubeletService}})
		}
	}
	// Kubelet writes its kubeconfig before its request is approved.
	if member.identity.PEM != nil || !member.identity.Kubeconfig.Uses(member.cluster, in.kubeletPEMPath()) {
		remove(in.paths.Kubeconfig)
	}
	remove(in.kubeletPEMPath())
	if link, _ := in.Host.Files.Stat(in.kubeletPEMPath()); link.Link != "" && in.Host.Dir(link.Link) == in.paths.KubeletCertDir {
		remove(in.Host.Join(link.Link))
	}
	return err
}

func kubeconfigForKubelet(path string, content []byte) resource.File {
	return resource.File{
		Path: path, Content: append([]byte(host.Banner), content...), Mode: 0o600,
		HandOver: true, Restarts: []string{kubeletService}, Show: outlineKubeconfig,
	}
}

func (in *inputs) discoveryRecordPath() string {
	return in.Host.Join(in.Host.Dir(in.paths.CloudConfig), "discovery.json")
}

// kubeletPEM is the link that kubelet keeps to its newest client certificate and key.
const kubeletPEM = "kubelet-client-current.pem"

func (in *inputs) kubeletPEMPath() string {
	return in.Host.Join(in.paths.KubeletCertDir, kubeletPEM)
}
