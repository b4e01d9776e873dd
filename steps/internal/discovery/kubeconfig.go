package discovery

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
)

// Credentials is a token, a client certificate, or both.
type Credentials struct {
	Token secret.Text
	Cert  []byte
	Key   secret.Text
	// Claims are set if the token is a managed identity's.
	Claims *Claims
	// Plugin, if set, is where the token or the certificate comes from. Kubelet runs it too.
	Plugin       *api.ExecConfig
	pluginConfig []byte
}

// ForKubelet returns the user of a bootstrap kubeconfig, and what its cluster holds for a plugin.
func (c Credentials) ForKubelet() (user api.AuthInfo, extensions map[string]runtime.Object) {
	if c.Plugin == nil {
		return api.AuthInfo{
			Token: c.Token.Reveal(), ClientCertificateData: c.Cert, ClientKeyData: []byte(c.Key.Reveal()),
		}, nil
	}
	if c.pluginConfig != nil {
		extensions = map[string]runtime.Object{pluginExtension: &runtime.Unknown{Raw: c.pluginConfig}}
	}
	return api.AuthInfo{Exec: c.Plugin}, extensions
}

// Kubeconfig is the one cluster and user that a kubeconfig selects.
type Kubeconfig struct {
	cluster clientcmdv1.Cluster
	user    clientcmdv1.AuthInfo
	read    func(path string) ([]byte, error)
}

// ParseKubeconfig selects as kubeadm does: the cluster with no name, else the current context's.
// It also takes a sole cluster. read fetches the files that the document names.
func ParseKubeconfig(content []byte, read func(path string) ([]byte, error)) (Kubeconfig, error) {
	selected := Kubeconfig{read: read}
	text, err := plaintext.Decode(content)
	if err != nil {
		return selected, err
	}
	var document clientcmdv1.Config
	if err := yaml.Unmarshal(text, &document); err != nil {
		return selected, fmt.Errorf("it is not a kubeconfig: %s", whyNotParsed(text))
	}
	var current clientcmdv1.Context
	for _, context := range document.Contexts {
		if context.Name == document.CurrentContext {
			current = context.Context
		}
	}
	for _, user := range document.AuthInfos {
		if user.Name == current.AuthInfo {
			selected.user = user.AuthInfo
		}
	}
	for _, name := range []string{"", current.Cluster} {
		for _, cluster := range document.Clusters {
			if cluster.Name == name || len(document.Clusters) == 1 {
				selected.cluster = cluster.Cluster
				return selected, nil
			}
		}
	}
	return selected, errors.New("it has no cluster, or several and no current-context to choose by")
}

// The YAML parser has no type for a syntax error.
var yamlLine = regexp.MustCompile(`^yaml: line (\d+):`)

// whyNotParsed stands in for the parser's own message, which may quote a credential.
func whyNotParsed(text []byte) string {
	asJSON, err := yaml.YAMLToJSON(text)
	if line := yamlLine.FindStringSubmatch(fmt.Sprint(err)); line != nil {
		return "the YAML is not valid near line " + line[1] + "; check for tabs, no-break spaces and unclosed quotes"
	}
	err = json.Unmarshal(asJSON, new(clientcmdv1.Config))
	if clash, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && clash.Field != "" {
		return clash.Field + " holds the wrong kind of value"
	}
	if errors.As(err, new(base64.CorruptInputError)) {
		return "a field whose name ends in -data is not base64"
	}
	return "it is not a YAML or JSON map; remove any text around it"
}

// Cluster refuses the settings that kubelet would drop when it writes its own kubeconfig.
func (k Kubeconfig) Cluster() (Cluster, error) {
	server := k.cluster.Server
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	switch u, err := url.Parse(server); {
	case err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil:
		return Cluster{}, errors.New("its server is not an https URL")
	case k.cluster.InsecureSkipTLSVerify:
		return Cluster{}, errors.New("insecure-skip-tls-verify is not supported")
	case k.cluster.TLSServerName != "":
		return Cluster{}, errors.New("tls-server-name is not supported")
	case k.cluster.ProxyURL != "":
		return Cluster{}, errors.New("proxy-url is not supported")
	}
	ca, err := k.inlineOrFile(k.cluster.CertificateAuthorityData, k.cluster.CertificateAuthority)
	if err != nil {
		return Cluster{}, err
	}
	cluster := Cluster{Server: server, CA: mergeBundles(string(ca))}
	if cluster.CA == "" {
		return Cluster{}, errors.New("its cluster has no CA certificate")
	}
	return cluster, nil
}

// Credentials returns those of the current context's user.
func (k Kubeconfig) Credentials() (Credentials, error) {
	token, tokenErr := k.inlineOrFile([]byte(k.user.Token), k.user.TokenFile)
	cert, certErr := k.inlineOrFile(k.user.ClientCertificateData, k.user.ClientCertificate)
	key, keyErr := k.inlineOrFile(k.user.ClientKeyData, k.user.ClientKey)
	found := Credentials{Token: secret.New(strings.TrimSpace(string(token))), Cert: cert, Key: secret.New(string(key))}
	switch err := cmp.Or(tokenErr, certErr, keyErr); {
	case err != nil:
		return Credentials{}, err
	case (len(cert) == 0) != (len(key) == 0):
		return Credentials{}, errors.New("its user has a client certificate or a key, but not both")
	case len(cert) > 0 || !found.Token.IsEmpty():
		return found, nil
	case k.user.Exec != nil:
		return k.plugin()
	case k.user.AuthProvider != nil:
		return Credentials{}, errors.New("its user has only an auth-provider, which kubelet cannot use")
	}
	return Credentials{}, errors.New("it has no credentials")
}

func (k Kubeconfig) plugin() (Credentials, error) {
	found := Credentials{Plugin: &api.ExecConfig{}}
	err := clientcmdv1.Convert_v1_ExecConfig_To_api_ExecConfig(k.user.Exec, found.Plugin, nil)
	if err = cmp.Or(err, checkPlugin(found.Plugin)); err != nil {
		return Credentials{}, err
	}
	found.Plugin.InteractiveMode = api.NeverExecInteractiveMode
	for _, extension := range k.cluster.Extensions {
		if extension.Name == pluginExtension {
			found.pluginConfig = extension.Extension.Raw
		}
	}
	return found, nil
}

func (k Kubeconfig) inlineOrFile(inline []byte, path string) ([]byte, error) {
	switch {
	case len(inline) > 0 || path == "":
		return inline, nil
	case k.read == nil:
		return nil, fmt.Errorf("it names the file %s, and one from the network must embed its data", path)
	}
	content, err := k.read(path)
	if err != nil {
		return nil, err
	}
	return plaintext.Decode(content)
}

// Uses reports whether the kubeconfig names this cluster and this certificate's file, however it is written.
func (k Kubeconfig) Uses(cluster Cluster, pemPath string) bool {
	own, err := k.Cluster()
	return err == nil && own == cluster && k.user.ClientCertificate == pemPath && k.user.ClientKey == pemPath
}
