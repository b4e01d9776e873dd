package step

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
)

// CNIConfigDir is where the runtime looks for the pod network's config.
const CNIConfigDir = "/etc/cni/net.d"

// ServiceFiles defines a service, and restarts it when the definition changes.
func ServiceFiles(node host.View, program host.Program) (files []resource.Resource) {
	for _, file := range node.ServiceFiles(program) {
		files = append(files, PlainFile(file.Path, file.Content, program.Name))
	}
	return files
}

// PlainFile holds no secret. Anyone may read it, unless it defines kubelet on Linux.
func PlainFile(path string, content []byte, restarts ...string) resource.File {
	file := resource.File{Path: path, Content: content, Mode: 0o644, Restarts: restarts}
	if host.LayoutOf(host.Linux).ClosedForCIS(path) {
		file.Mode, file.Secrecy = 0o600, resource.NotSecret
		file.Show = func(content []byte) string { return string(content) }
	}
	return file
}

// KubeconfigFile is a private kubeconfig with one context, which is named after its cluster.
func KubeconfigFile(
	path, name, userName string, cluster clientcmdapi.Cluster, user clientcmdapi.AuthInfo,
) (resource.File, error) {
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: &cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{userName: &user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: userName}},
		CurrentContext: name,
	})
	return resource.File{Path: path, Content: content, Mode: 0o600, Show: OutlineKubeconfig}, err
}

// OutlineKubeconfig shows only servers, paths and whose certificate it is: a kubeconfig may embed a key.
func OutlineKubeconfig(content []byte) string {
	kubeconfig, err := clientcmd.Load(content)
	if err != nil {
		return "(not a kubeconfig)\n"
	}
	var outline strings.Builder
	line := func(key, value string) {
		if value != "" {
			fmt.Fprintf(&outline, "%s: %s\n", key, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Clusters)) {
		line("server", kubeconfig.Clusters[name].Server)
		line("certificate-authority", kubeconfig.Clusters[name].CertificateAuthority)
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.AuthInfos)) {
		line("client-certificate", kubeconfig.AuthInfos[name].ClientCertificate)
		if embedded := kubeconfig.AuthInfos[name].ClientCertificateData; len(embedded) > 0 {
			line("client-certificate-data", strings.Join(strings.Fields(pki.DescribeFully(embedded)), " "))
		}
		line("client-key", kubeconfig.AuthInfos[name].ClientKey)
	}
	return outline.String()
}

// SettingsFile is a PlainFile of the agent's own, in a format with # comments.
func SettingsFile(path string, lines ...string) resource.File {
	return PlainFile(path, []byte(host.Banner+strings.Join(lines, "\n")+"\n"))
}

// EscapeSpecifiers makes text literal in a systemd unit.
func EscapeSpecifiers(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// ToolAction runs one of the system's own tools whenever a step asks for it.
func ToolAction(name, tool string, args ...string) resource.Action {
	return resource.Action{Name: name, Run: func(ctx context.Context) error { return host.RunTool(ctx, tool, args...) }}
}
