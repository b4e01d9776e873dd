package config

import (
	"net"
	"net/url"
	"regexp"
	"strings"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

// Discovery has kubeadm's shape and rules.
type Discovery struct {
	BootstrapToken    *BootstrapTokenDiscovery `json:"bootstrapToken,omitempty" jsonschema:"Read the cluster's signed cluster-info. Not with file."`
	File              *FileDiscovery           `json:"file,omitempty" jsonschema:"Read a kubeconfig. Not with bootstrapToken."`
	TLSBootstrapToken Value                    `json:"tlsBootstrapToken,omitzero" config:"secret" jsonschema:"The token that kubelet asks for its certificate with. Default: bootstrapToken.token. Required with a file that has no credentials."`
	Timeout           Duration                 `json:"timeout,omitempty" jsonschema:"How long to retry. Default: 5m."`
}

// BootstrapTokenDiscovery finds the cluster with a bootstrap token.
type BootstrapTokenDiscovery struct {
	Token                    Value    `json:"token,omitzero" config:"secret" jsonschema:"A bootstrap token."`
	APIServerEndpoint        string   `json:"apiServerEndpoint,omitempty" jsonschema:"host:port."`
	CACertHashes             []string `json:"caCertHashes,omitempty" jsonschema:"Pins of the CA's public key, as sha256:HEX. One must match."`
	UnsafeSkipCAVerification bool     `json:"unsafeSkipCAVerification,omitempty" jsonschema:"Allow discovery with no pin."`
}

// FileDiscovery finds the cluster in a kubeconfig.
type FileDiscovery struct {
	KubeConfigPath string `json:"kubeConfigPath,omitempty" config:"path" jsonschema:"A path, relative to the config file, or an https URL."`
}

func (d *Discovery) validate(c *NodeConfig, at Field) Findings {
	found := checkToken(c, at.Child("tlsBootstrapToken"), d.TLSBootstrapToken)
	switch {
	case d.BootstrapToken != nil && d.File != nil:
		found = append(found, c.Errorf(at, "has both bootstrapToken and file; keep one"))
	case d.BootstrapToken == nil && d.File == nil && !c.anyUndecodable(at.Child("bootstrapToken"), at.Child("file")):
		found = append(found, c.Errorf(at, "needs bootstrapToken or file"))
	}
	return found
}

var caCertHash = regexp.MustCompile(`^(?i:sha256):[0-9a-fA-F]{64}$`)

func (b *BootstrapTokenDiscovery) validate(c *NodeConfig, at Field) Findings {
	found := checkToken(c, at.Child("token"), b.Token)
	fail := func(field Field, message string) { found = append(found, c.Errorf(field, "%s", message)) }
	if !b.Token.IsSet() {
		fail(at.Child("token"), "is required; `kubeadm token create` makes one")
	}
	if b.APIServerEndpoint == "" {
		fail(at.Child("apiServerEndpoint"), "is required, as host:port")
	} else if host, port, err := net.SplitHostPort(b.APIServerEndpoint); err != nil || !isHost(host) || !isPort(port) {
		fail(at.Child("apiServerEndpoint"), "must be host:port with no scheme, such as 192.0.2.1:6443 or [2001:db8::1]:6443")
	}
	if len(b.CACertHashes) == 0 && !b.UnsafeSkipCAVerification && !c.Undecodable(at.Child("unsafeSkipCAVerification")) {
		fail(at.Child("caCertHashes"), "is required unless unsafeSkipCAVerification is true; `kubeadm token create --print-join-command` prints the hash")
	}
	for i, hash := range b.CACertHashes {
		if !caCertHash.MatchString(hash) {
			fail(at.Child("caCertHashes").Index(i), "must be sha256: and 64 hex digits")
		}
	}
	return found
}

func (f *FileDiscovery) validate(c *NodeConfig, at Field) Findings {
	at = at.Child("kubeConfigPath")
	if f.KubeConfigPath == "" {
		return Findings{c.Errorf(at, "is required, as a path or an https URL")}
	}
	if u, err := url.Parse(f.KubeConfigPath); strings.Contains(f.KubeConfigPath, "://") && (err != nil || u.Scheme != "https" || u.Host == "") {
		return Findings{c.Errorf(at, "must be a path or an https URL")}
	}
	return nil
}

func checkToken(c *NodeConfig, at Field, token Value) Findings {
	if token.IsInline() && !bootstraputil.IsValidBootstrapToken(token.text()) {
		return Findings{c.Errorf(at, "is not a bootstrap token, which is 6 lower-case letters or digits, a dot, and 16 more")}
	}
	return nil
}

// CheckDiscoveryFile reports a discovery file that cannot be read, as kubeadm's validation does.
// Load leaves that out, because a node that has joined no longer needs the file. A nil read stands
// for this machine's files.
func (c *NodeConfig) CheckDiscoveryFile(read func(path string) ([]byte, error)) Findings {
	if c.Discovery == nil || c.Discovery.File == nil {
		return nil
	}
	path := c.Discovery.File.KubeConfigPath
	if !absolutePath.MatchString(path) {
		return nil
	}
	if _, err := (Resolver{ReadFile: read}).file(Value{File: path}); err != nil {
		return Findings{c.Errorf(Field{"discovery", "file", "kubeConfigPath"}, "%v", err)}
	}
	return nil
}
