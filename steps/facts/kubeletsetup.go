package facts

import (
	"context"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// KubeletSetup gathers what the steps tell kubelet. Its maps are never nil.
type KubeletSetup struct {
	kubeletconfig.Input
	// Env is readable by every user: no secrets.
	Env map[string]string
	// Needs are the services to start before kubelet.
	Needs []string
}

// TellKubelet adds a step's contribution to KubeletSetup. Call it before any step plans.
func (r *Run) TellKubelet(tell func(context.Context, *KubeletSetup) error) {
	r.kubeletTellers = append(r.kubeletTellers, tell)
}

// KubeletSettings is how kubelet is started. No step's contribution may ask for it.
func (r *Run) KubeletSettings(ctx context.Context) (kubeletconfig.Settings, error) {
	return r.kubeletSettings.Get(func() (kubeletconfig.Settings, error) {
		setup, err := r.KubeletSetup(ctx)
		if err != nil {
			return kubeletconfig.Settings{}, err
		}
		settings, err := kubeletconfig.Render(setup.Input)
		binary, _ := r.KubeletBinary()
		size, limit := r.Host.CommandLineSize(host.Program{Binary: binary, Args: settings.Args})
		if err == nil && size > limit {
			err = fault.New(fault.Usage,
				"kubelet's flags, labels and taints together are %d characters long, and a command line takes %d", size, limit).
				Fix("move long settings to kubelet.config, or set fewer labels")
		}
		return settings, err
	})
}

// KubeletSetup holds every step's contribution.
func (r *Run) KubeletSetup(ctx context.Context) (*KubeletSetup, error) {
	return r.kubeletSetup.Get(func() (*KubeletSetup, error) {
		input, err := r.kubeletInput(ctx)
		setup := &KubeletSetup{Input: input, Env: map[string]string{}}
		for _, tell := range r.kubeletTellers {
			if err == nil {
				err = tell(ctx, setup)
			}
		}
		return setup, err
	})
}

func (r *Run) kubeletInput(ctx context.Context) (kubeletconfig.Input, error) {
	node, err := r.Node(ctx)
	if err != nil {
		return kubeletconfig.Input{}, err
	}
	version, err := r.KubeletVersion(ctx)
	if err != nil {
		return kubeletconfig.Input{}, err
	}
	input := kubeletconfig.Input{
		Config: r.Config, Version: version, Windows: r.IsWindows(),
		Paths: kubeletconfig.Paths{
			ConfigFile: r.Paths.KubeletConfig, CertDir: r.Paths.KubeletCertDir, CA: r.Paths.CA,
			ServingCert: r.Paths.ServingCert, ServingKey: r.Paths.ServingKey, Manifests: r.Paths.Manifests,
		},
		NodeName: node.Name, NodeIPs: node.IPs,
		ProviderID: node.VM.ProviderID(), Region: node.VM.Region(), Zone: node.VM.Zone(), Size: node.VM.Size,
		ResolvConf:      r.Host.UpstreamResolvConf(),
		HasResolvedFile: r.Host.Exists(kubeletconfig.ResolvedFile),
		ClusterConfig:   map[string]any{}, ExtraConfig: map[string]any{},
		ExtraFlags: map[string]string{}, ExtraLabels: map[string]string{},
	}
	// kubeadm leaves these to kubelet and the cloud controller. A provider ID can never be corrected.
	if r.Request.Kubeadm != nil || r.Takeover != nil {
		input.ProviderID, input.Region, input.Zone, input.Size = "", "", "", ""
		if len(r.Config.Node.IPs)+len(r.Config.Node.IPFamilies) == 0 {
			input.NodeIPs = nil
		}
	}
	if r.Config.Discovery != nil || r.HasReadyCredentials() {
		input.Paths.Kubeconfig = r.Paths.Kubeconfig
	}
	if r.HasReadyCredentials() {
		client, err := r.ClientCredentials(ctx)
		if err != nil {
			return input, err
		}
		input.ClientCertID = pki.ID(client.Chain[0])
	}
	return input, nil
}
