package main

import (
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
)

const (
	flagToken             = "token"
	flagDiscoveryToken    = "discovery-token"
	flagTLSBootstrapToken = "tls-bootstrap-token"
	flagCACertHash        = "discovery-token-ca-cert-hash"
	flagSkipVerification  = "discovery-token-unsafe-skip-ca-verification"
	flagDiscoveryFile     = "discovery-file"
)

// joinFlags are kubeadm join's, so that its command line works with "agent run" in front.
type joinFlags struct {
	token, discoveryToken, tlsBootstrapToken, file string
	caCertHashes                                   []string
	skipVerification                               bool

	flags *pflag.FlagSet
}

func (f *joinFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.token, flagToken, "", "bootstrap `TOKEN` for whichever of the discovery and TLS bootstrap tokens is not set")
	flags.StringVar(&f.discoveryToken, flagDiscoveryToken, "", "bootstrap `TOKEN` that checks the signature of cluster-info")
	flags.StringVar(&f.tlsBootstrapToken, flagTLSBootstrapToken, "", "bootstrap `TOKEN` that kubelet asks for its certificate with")
	flags.StringSliceVar(&f.caCertHashes, flagCACertHash, nil, "`PIN` of the cluster CA's public key, as sha256:HEX; repeatable")
	flags.BoolVar(&f.skipVerification, flagSkipVerification, false, "allow token discovery with no pin")
	flags.StringVar(&f.file, flagDiscoveryFile, "", "kubeconfig that names the cluster, as a `PATH` or an https URL")
}

// given reports whether the command line has any part of a join command.
func (f *joinFlags) given(args []string) bool {
	names := []string{flagToken, flagDiscoveryToken, flagTLSBootstrapToken, flagCACertHash, flagSkipVerification, flagDiscoveryFile}
	return f.flags != nil && (len(args) > 0 || slices.ContainsFunc(names, f.flags.Changed))
}

// layers returns a layer for each flag, so that a finding names the flag. below is the config so far.
func (f *joinFlags) layers(args []string, below *config.NodeConfig) ([]decode.Source, error) {
	if len(args) > 1 {
		// The others are not shown: one may be a token that lost its flag.
		return nil, fault.New(fault.Usage, "there are %d arguments", len(args)).Fix("give one API server endpoint, as HOST:PORT")
	}
	if len(args) == 1 && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(args[0])) {
		return nil, fault.New(fault.Usage, "%s is not an API server endpoint", args[0]).Fix("name a config with --config")
	}
	var (
		layers  []decode.Source
		earlier config.Discovery
	)
	if below != nil && below.Discovery != nil {
		earlier = *below.Discovery
	}
	byToken := earlier.BootstrapToken != nil
	add := func(name string, discovery config.Discovery) {
		layers = append(layers, decode.Layer(name, &config.NodeConfig{Discovery: &discovery}))
	}
	addByToken := func(name string, section config.BootstrapTokenDiscovery) {
		byToken = true
		add(name, config.Discovery{BootstrapToken: &section})
	}

	if len(args) == 1 {
		addByToken("the command line", config.BootstrapTokenDiscovery{APIServerEndpoint: args[0]})
	}
	if len(f.caCertHashes) > 0 {
		addByToken("--"+flagCACertHash, config.BootstrapTokenDiscovery{CACertHashes: f.caCertHashes})
	}
	if f.skipVerification {
		addByToken("--"+flagSkipVerification, config.BootstrapTokenDiscovery{UnsafeSkipCAVerification: true})
	} else if earlier.BootstrapToken != nil && f.flags != nil && f.flags.Changed(flagSkipVerification) {
		// A built layer cannot say false.
		layers = append(layers, decode.Source{Name: "--" + flagSkipVerification, Data: []byte("discovery: {bootstrapToken: {unsafeSkipCAVerification: false}}")})
	}
	if f.discoveryToken != "" {
		addByToken("--"+flagDiscoveryToken, config.BootstrapTokenDiscovery{Token: config.Literal(f.discoveryToken)})
	}
	if f.file != "" {
		add("--"+flagDiscoveryFile, config.Discovery{File: &config.FileDiscovery{KubeConfigPath: f.file}})
	}
	if f.tlsBootstrapToken != "" {
		add("--"+flagTLSBootstrapToken, config.Discovery{TLSBootstrapToken: config.Literal(f.tlsBootstrapToken)})
	}

	hasDiscoveryToken := f.discoveryToken != "" || earlier.BootstrapToken != nil && earlier.BootstrapToken.Token.IsSet()
	switch {
	case f.token == "":
	case byToken && !hasDiscoveryToken:
		// An empty TLS bootstrap token follows this one.
		addByToken("--"+flagToken, config.BootstrapTokenDiscovery{Token: config.Literal(f.token)})
	case f.tlsBootstrapToken == "" && !earlier.TLSBootstrapToken.IsSet():
		add("--"+flagToken, config.Discovery{TLSBootstrapToken: config.Literal(f.token)})
	}
	return layers, nil
}
