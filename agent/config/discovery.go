package config

import (
	"net/url"
	"strings"
)

// Discovery has kubeadm's shape and rules.
type Discovery struct {
	BootstrapToken    *BootstrapTokenDiscovery `json:"bootstrapToken,omitempty" jsonschema:"Read the cluster's signed cluster-info. Not with file."`
	File              *FileDiscovery           `json:"file,omitempty" jsonschema:"Read a kubeconfig. Not with bootstrapToken."`
	ManagedIdentity   *ManagedIdentity         `json:"managedIdentity,omitempty" jsonschema:"Join with the VM's Entra token, in place of bootstrapToken or file. Needs cluster.apiServer and cluster.ca."`
	TLSBootstrapToken Value                    `json:"tlsBootstrapToken,omitzero" config:"secret" form:"token" jsonschema:"The token that the node asks for its certificate with. Default: bootstrapToken.token. Required with a file that has no credentials."`
	CACertPath        string                   `json:"caCertPath,omitempty" jsonschema:"One more file to write the cluster's CA to, beside /etc/kubernetes/pki/ca.crt."`
	Timeout           Duration                 `json:"timeout,omitempty" jsonschema:"How long to retry. Default: 5m."`
}

// BootstrapTokenDiscovery finds the cluster with a bootstrap token.
type BootstrapTokenDiscovery struct {
	Token                    Value    `json:"token,omitzero" config:"secret" form:"token" jsonschema:"A bootstrap token."`
	APIServerEndpoint        string   `json:"apiServerEndpoint,omitempty" form:"hostPort" jsonschema:"host:port."`
	CACertHashes             []string `json:"caCertHashes,omitempty" form:"pin" jsonschema:"Pins of the CA's public key, as sha256:HEX. One must match."`
	UnsafeSkipCAVerification bool     `json:"unsafeSkipCAVerification,omitempty" jsonschema:"Allow discovery with no pin."`
}

// FileDiscovery finds the cluster in a kubeconfig.
type FileDiscovery struct {
	KubeConfigPath string `json:"kubeConfigPath,omitempty" config:"path" jsonschema:"A path, relative to the config file, or an https URL."`
}

func (d *Discovery) validate(at checker) {
	at.require(d.BootstrapToken == nil || d.File == nil, "has both bootstrapToken and file; keep one")
	// On Windows, kubeadm takes a path with no drive.
	at.field("caCertPath").require(d.CACertPath == "" || IsAbsolute(d.CACertPath) || d.CACertPath[0] == '\\',
		"must be an absolute path")
	byKubeadm := d.BootstrapToken != nil || d.File != nil
	at.require(d.ManagedIdentity == nil || !byKubeadm && !d.TLSBootstrapToken.IsSet(),
		"has managedIdentity, which takes the place of bootstrapToken, file and tlsBootstrapToken; keep one way")
	attempted := at.field("bootstrapToken").undecodable() || at.field("file").undecodable() ||
		at.field("managedIdentity").undecodable()
	at.require(byKubeadm || d.ManagedIdentity != nil || attempted, "needs bootstrapToken or file, or managedIdentity")
}

func (b *BootstrapTokenDiscovery) validate(at checker) {
	at.field("token").require(b.Token.IsSet(), "is required; `kubeadm token create` makes one")
	at.field("apiServerEndpoint").require(b.APIServerEndpoint != "", "is required, as host:port")
	unpinned := b.UnsafeSkipCAVerification || at.field("unsafeSkipCAVerification").undecodable()
	at.field("caCertHashes").require(len(b.CACertHashes) > 0 || unpinned,
		"is required unless unsafeSkipCAVerification is true; `kubeadm token create --print-join-command` prints the hash")
}

func (f *FileDiscovery) validate(at checker) {
	at = at.field("kubeConfigPath")
	at.require(f.KubeConfigPath != "", "is required, as a path or an https URL")
	if u, err := url.Parse(f.KubeConfigPath); strings.Contains(f.KubeConfigPath, "://") {
		at.require(err == nil && u.Scheme == "https" && u.Host != "", "must be a path or an https URL")
	}
}

// CheckDiscoveryFile reports a discovery file that cannot be read, as kubeadm's validation does.
// Load leaves that out, because a node that has joined no longer needs the file. A nil read stands
// for this machine's files.
func (c *NodeConfig) CheckDiscoveryFile(read func(path string) ([]byte, error)) (found Findings) {
	for _, r := range c.PathReferences() {
		_, err := Resolver{ReadFile: read}.file(r.Value)
		checker{c, r.Field, &found}.require(err == nil, "%v", err)
	}
	return found
}
