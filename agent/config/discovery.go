package config

// Discovery has kubeadm's shape and rules.
type Discovery struct {
	BootstrapToken    *BootstrapTokenDiscovery `json:"bootstrapToken,omitempty" jsonschema:"Read the cluster's signed cluster-info. Not with file."`
	File              *FileDiscovery           `json:"file,omitempty" jsonschema:"Read a kubeconfig. Not with bootstrapToken."`
	TLSBootstrapToken Value                    `json:"tlsBootstrapToken,omitzero" jsonschema:"The token that kubelet asks for its certificate with. Default: bootstrapToken.token. Required with a file that has no credentials."`
	Timeout           Duration                 `json:"timeout,omitempty" jsonschema:"How long to retry. Default: 5m."`
}

// BootstrapTokenDiscovery finds the cluster with a bootstrap token.
type BootstrapTokenDiscovery struct {
	Token                    Value    `json:"token,omitzero" jsonschema:"A bootstrap token."`
	APIServerEndpoint        string   `json:"apiServerEndpoint,omitempty" jsonschema:"host:port."`
	CACertHashes             []string `json:"caCertHashes,omitempty" jsonschema:"Pins of the CA's public key, as sha256:HEX. One must match."`
	UnsafeSkipCAVerification bool     `json:"unsafeSkipCAVerification,omitempty" jsonschema:"Allow discovery with no pin."`
}

// FileDiscovery finds the cluster in a kubeconfig.
type FileDiscovery struct {
	KubeConfigPath string `json:"kubeConfigPath,omitempty" jsonschema:"A path, relative to the config file, or an https URL."`
}
