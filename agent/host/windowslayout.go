package host

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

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

		CredentialProviderDirs: []string{k + `\credential-provider`, `C:\var\lib\kubelet\credential-provider`},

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
func (v View) windowsServiceFiles(program Program) []ServiceFile {
	path := v.ServiceDefinition(program.Name)
	definition, _ := json.MarshalIndent(program, "", "  ")
	// A log is not worth a restart, so a service that has no runner gets one with its next change.
	if current, _ := v.Files.ReadFile(path); !bytes.Equal(bytes.TrimSpace(current), definition) {
		program.Runner = v.logRunner(program)
		definition, _ = json.MarshalIndent(program, "", "  ")
	}
	return []ServiceFile{{Path: path, Content: append(definition, '\n')}}
}

const logFileFlag = "--log-file="

// logRunner is Kubernetes's kube-log-runner, if it lies beside a program that writes no log of its own.
func (v View) logRunner(program Program) []string {
	if slices.ContainsFunc(program.Args, func(arg string) bool { return strings.HasPrefix(arg, logFileFlag) }) {
		return nil
	}
	path := v.Join(v.Dir(program.Binary), "kube-log-runner.exe")
	content, err := v.Files.ReadFile(path)
	if err != nil {
		return nil
	}
	runner := []string{path, logFileFlag + serviceLog(program.Name)}
	// It rotates from 1.34. It tells no version, may be older than kubelet, and exits at a flag that it lacks.
	if bytes.Contains(content, []byte("log-file-size")) {
		runner = append(runner, "--log-file-size=50Mi", "--log-file-age=168h")
	}
	return runner
}

func serviceLog(name string) string { return `C:\k\` + name + ".log" }

// WindowsLog is the file that holds the agent's own log on Windows, or what it could learn of
// another service's output.
func WindowsLog(service string) string {
	return `C:\ProgramData\azure-node-agent\logs\` + service + ".log"
}
