// Package cluster is the node as the API server sees it: its credentials, its Node and its Events.
package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/host"
)

// Access is a kubeconfig's current context, with the content of the files that it names.
type Access struct {
	// Path is the kubeconfig's.
	Path    string
	Cluster clientcmdapi.Cluster
	User    clientcmdapi.AuthInfo
}

// ReadKubeconfig reads one of the node's. With an error it still returns as much as it could read.
func ReadKubeconfig(node host.View, path string) (access Access, failure error) {
	access.Path = path
	content, err := node.Files.ReadFile(path)
	if err != nil {
		return access, fmt.Errorf("cannot load %s: %w", path, err)
	}
	// The parser's error may quote a credential.
	unusable := fmt.Errorf("%s is not a kubeconfig with a current context", path)
	kubeconfig, err := clientcmd.Load(content)
	if err != nil || kubeconfig.Contexts[kubeconfig.CurrentContext] == nil {
		return access, unusable
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	server, user := kubeconfig.Clusters[current.Cluster], kubeconfig.AuthInfos[current.AuthInfo]
	if server == nil || user == nil && current.AuthInfo != "" {
		return access, unusable
	}
	access.Cluster, access.User = *server, *cmp.Or(user, &clientcmdapi.AuthInfo{})

	resolve := func(file string) string {
		if node.IsAbs(file) || strings.IndexAny(file, `/\`) == 0 {
			return file
		}
		return node.Join(node.Dir(path), file)
	}
	embed := func(data *[]byte, file *string) {
		if len(*data) == 0 && *file != "" {
			if *data, err = node.Files.ReadFile(resolve(*file)); err == nil && len(*data) == 0 {
				err = fmt.Errorf("%s is empty", resolve(*file))
			}
			if err != nil && failure == nil {
				failure = fmt.Errorf("%s names a file that cannot be used: %w", path, err)
			}
		}
		*file = ""
	}
	token := []byte(access.User.Token)
	embed(&access.Cluster.CertificateAuthorityData, &access.Cluster.CertificateAuthority)
	embed(&access.User.ClientCertificateData, &access.User.ClientCertificate)
	embed(&access.User.ClientKeyData, &access.User.ClientKey)
	embed(&token, &access.User.TokenFile)
	access.User.Token = strings.TrimSpace(string(token))
	if plugin := access.User.Exec; plugin != nil && strings.ContainsAny(plugin.Command, `/\`) {
		plugin.Command = resolve(plugin.Command)
	}
	return access, failure
}

// Client sends nothing yet.
func (a Access) Client() (client *kubeapi.Client, err error) {
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: a.Cluster, AuthInfo: a.User}
	config, err := clientcmd.NewNonInteractiveClientConfig(clientcmdapi.Config{}, "", overrides, nil).ClientConfig()
	if err == nil {
		client, err = kubeapi.New(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Path, err)
	}
	return client, nil
}
