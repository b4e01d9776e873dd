package host

import "encoding/json"

func windowsPaths() Paths {
	const k, data = `C:\k`, `C:\ProgramData\azure-node-agent`
	return Paths{
		ConfigFile: data + `\config.yaml`,
		ConfigDir:  data + `\config.d`,
		StateDir:   data + `\state`,

		CertDir:       k,
		CA:            k + `\ca.crt`,
		ClientCert:    k + `\client.crt`,
		ClientKey:     k + `\client.key`,
		APIServerCert: k + `\apiserver.crt`,
		ServingCert:   k + `\kubeletserver.crt`,
		ServingKey:    k + `\kubeletserver.key`,

		CloudConfig:       k + `\azure.json`,
		InTreeCloudConfig: k + `\in-tree-azure.json`,
		CloudEnvironment:  k + `\azurestackcloud.json`,
		CloudClientCert:   k + `\k8s_auth_certificate.pfx`,

		KubeletBinaries:     []string{k + `\kubelet.exe`},
		KubeletConfig:       k + `\kubelet-config.yaml`,
		Kubeconfig:          k + `\config`,
		BootstrapKubeconfig: k + `\bootstrap-config`,
		JoinedKubeconfig:    k + `\kubelet-kubeconfig`,
		PodKubeconfig:       k + `\config`,
		KubeletCertDir:      k + `\pki`,
		Manifests:           k + `\manifests`,
		ContainerdConfig:    `C:\Program Files\containerd\config.toml`,

		ContainerdEndpoint: "npipe:////./pipe/containerd-containerd",
		DockerEndpoint:     "npipe:////./pipe/docker_engine",
		RootStore:          `Cert:\LocalMachine\Root`,
		// One holds kubelet and the keys that it makes, the other the config.
		PrivateDirs: []string{k, data},
		DataDirs:    []string{`C:\ProgramData\containerd`},
	}
}

// windowsServiceFiles keeps the definition in a file, as systemd does, so that it is compared,
// shown and rolled back like any other. The service manager loads it before each start.
func windowsServiceFiles(program Program) []ServiceFile {
	definition, _ := json.MarshalIndent(program, "", "  ")
	return []ServiceFile{{Path: LayoutOf(Windows).ServiceDefinition(program.Name), Content: append(definition, '\n')}}
}

// WindowsLog is the file that holds the agent's own log on Windows, or what it could learn of
// another service's output.
func WindowsLog(service string) string {
	return `C:\ProgramData\azure-node-agent\logs\` + service + ".log"
}
