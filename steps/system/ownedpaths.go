package system

import (
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/internal/proxy"
	"azure-node-agent/steps/step"
)

// ownedPaths names the step that writes each path, by the path's key, as far as the config alone
// tells. A run refuses a second owner of any other path when it gets there.
func (s *Steps) ownedPaths() map[string]string {
	cfg, paths, linux := s.Config, s.Paths, !s.IsWindows()
	joins, managed := cfg.Discovery != nil, !cfg.Kubelet.Unmanaged
	azureJSON, _ := s.WantsAzureJSON()
	containerd := cfg.Containerd.CgroupDriver != "" || cfg.Containerd.SandboxImage != "" || len(cfg.Containerd.Config) > 0
	kubeletFiles := []string{paths.KubeletConfig}
	for _, file := range s.Host.ServiceFiles(host.Program{Name: step.KubeletService}) {
		// Whether the agent writes the unit itself depends on the image.
		if !linux || file.Path != s.Host.ServiceDefinition(step.KubeletService) {
			kubeletFiles = append(kubeletFiles, file.Path)
		}
	}
	owners := map[string]string{}
	owns := func(name string, applies bool, paths ...string) {
		for _, path := range paths {
			if applies {
				owners[s.Host.Key(path)] = name
			}
		}
	}
	owns(step.Kernel, linux, modulesFile, sysctlFile)
	owns("proxy", linux && (cfg.Proxy.HTTP.IsSet() || cfg.Proxy.HTTPS.IsSet()), proxy.File)
	owns(step.Containerd, containerd && s.OtherRuntime() == "", s.ContainerdPath())
	owns(step.AzureJSON, azureJSON, paths.CloudConfig)
	owns("discovery", joins, s.DiscoveryRecordPath(), paths.BootstrapKubeconfig, paths.Kubeconfig)
	owns(step.Certificates, joins || cfg.Cluster.CA.IsSet(), paths.CA)
	owns(step.Certificates, cfg.Credentials.ClientCert.IsSet(), paths.ClientCert, paths.ClientKey)
	owns(step.Certificates, cfg.Cluster.APIServerCert.IsSet(), paths.APIServerCert)
	owns(step.ServingCertificate, !managed || !kubeletconfig.ServerTLSBootstrap(cfg, nil),
		paths.ServingCert, paths.ServingKey)
	owns(step.Kubeconfig, managed && s.HasReadyCredentials(), paths.Kubeconfig)
	owns(step.KubeletConfig, managed, kubeletFiles...)
	owns("control-plane-keys", cfg.ControlPlane.CAKey.IsSet(), s.CertPath("ca.key"))
	owns("control-plane-keys", cfg.ControlPlane.APIServerKey.IsSet(), s.CertPath("apiserver.key"))
	owns(step.SuccessMarker, cfg.SuccessMarker != "", cfg.SuccessMarker)
	return owners
}
