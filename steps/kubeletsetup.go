package steps

import (
	"context"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/kubelet"
)

// kubeletSetup gathers what the steps tell kubelet. Its maps are never nil.
type kubeletSetup struct {
	kubelet.Input
	// env is readable by every user: no secrets.
	env map[string]string
	// needs are the services to start before kubelet.
	needs []string
}

// kubeletSettings is how kubelet is started. No step's contribution may ask for it.
func (in *inputs) kubeletSettings(ctx context.Context) (kubelet.Settings, error) {
	return fact(ctx, in, "kubelet settings", func(ctx context.Context) (kubelet.Settings, error) {
		setup, err := in.kubeletSetup(ctx)
		if err != nil {
			return kubelet.Settings{}, err
		}
		settings, err := kubelet.Render(setup.Input)
		binary, _ := in.kubeletBinary()
		if size, limit := in.Host.CommandLineSize(host.Program{Binary: binary, Args: settings.Args}); err == nil && size > limit {
			err = fault.New(fault.Usage, "kubelet's flags, labels and taints together are %d characters long, and a command line takes %d", size, limit).
				Fix("move long settings to kubelet.config, or set fewer labels")
		}
		return settings, err
	})
}

// kubeletSetup holds every step's contribution.
func (in *inputs) kubeletSetup(ctx context.Context) (*kubeletSetup, error) {
	return fact(ctx, in, "kubelet setup", func(ctx context.Context) (*kubeletSetup, error) {
		input, err := in.kubeletInput(ctx)
		if err != nil {
			return nil, err
		}
		setup := &kubeletSetup{Input: input, env: map[string]string{}}
		for _, s := range graph(in.Config) {
			if s.kubelet == nil {
				continue
			}
			if err := s.kubelet(ctx, in, setup); err != nil {
				return nil, err
			}
		}
		return setup, nil
	})
}

func (in *inputs) kubeletInput(ctx context.Context) (kubelet.Input, error) {
	node, err := in.node(ctx)
	if err != nil {
		return kubelet.Input{}, err
	}
	version, err := in.kubeletVersion(ctx)
	if err != nil {
		return kubelet.Input{}, err
	}
	input := kubelet.Input{
		Config: in.Config, Version: version, Windows: in.isWindows(),
		Paths: kubelet.Paths{
			ConfigFile: in.paths.KubeletConfig, CertDir: in.paths.KubeletCertDir, CA: in.paths.CA,
			ServingCert: in.paths.ServingCert, ServingKey: in.paths.ServingKey, Manifests: in.paths.Manifests,
		},
		NodeName: node.name, NodeIPs: node.ips,
		ProviderID: node.vm.ProviderID(), Region: node.vm.Region(), Zone: node.vm.Zone(), Size: node.vm.Size,
		ResolvConf:    in.Host.UpstreamResolvConf(),
		ClusterConfig: map[string]any{}, ExtraConfig: map[string]any{},
		ExtraFlags: map[string]string{}, ExtraLabels: map[string]string{},
	}
	if in.Config.Discovery != nil || in.hasReadyCredentials() {
		input.Paths.Kubeconfig = in.paths.Kubeconfig
	}
	if in.hasReadyCredentials() {
		client, err := in.clientCredentials(ctx)
		if err != nil {
			return input, err
		}
		input.ClientCertID = pki.ID(client.chain[0])
	}
	return input, nil
}
