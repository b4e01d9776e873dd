package load

import (
	"cmp"
	"path/filepath"
	"slices"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
)

// The flags of kubeadm join, which findings name.
const (
	FlagToken             = "token"
	FlagDiscoveryToken    = "discovery-token"
	FlagTLSBootstrapToken = "tls-bootstrap-token"
	FlagCACertHash        = "discovery-token-ca-cert-hash"
	FlagSkipVerification  = "discovery-token-unsafe-skip-ca-verification"
	FlagDiscoveryFile     = "discovery-file"
	FlagNodeName          = "node-name"
	FlagCRISocket         = "cri-socket"
	FlagPatches           = "patches"
)

// Join is a kubeadm join command.
type Join struct {
	// Args should be the API server's endpoint, or nothing.
	Args              []string
	Token             string
	DiscoveryToken    string
	TLSBootstrapToken string
	CACertHashes      []string
	SkipVerification  *bool
	File              string

	NodeName, CRISocket, PatchDirectory string
}

func (j Join) given() bool { return j.NamesCluster() || j.NodeName+j.CRISocket+j.PatchDirectory != "" }

// NamesCluster reports whether the command says anything of discovery.
func (j Join) NamesCluster() bool {
	return len(j.Args)+len(j.CACertHashes) > 0 || j.SkipVerification != nil ||
		j.Token+j.DiscoveryToken+j.TLSBootstrapToken+j.File != ""
}

// joinLayers returns what the join flags say, over the layers below. A repeated run's flags replace their namesakes.
func (r *reading) joinLayers(below []decode.Source) (layers []decode.Source, err error) {
	if r.known[joinKey].Once {
		layers, err = r.recallLayers(joinKey)
	}
	if err != nil || !r.given.Join.given() {
		return layers, err
	}
	cfg, _ := decode.Load(slices.Concat(below, layers)...)
	discovery, discoveryErr := r.given.Join.discoveryLayers(cfg)
	node, nodeErr := r.given.Join.nodeLayers()
	for _, layer := range append(discovery, node...) {
		layers = append(slices.DeleteFunc(layers, func(l decode.Source) bool { return l.Name == layer.Name }), layer)
	}
	if len(layers) > 0 {
		r.keepLayers(joinKey, saved{Once: true}, layers)
	}
	return layers, cmp.Or(discoveryErr, nodeErr)
}

func (j Join) nodeLayers() (layers []decode.Source, err error) {
	add := func(flag, value string, partial config.NodeConfig) {
		if value != "" {
			layers = append(layers, decode.Layer("--"+flag, &partial))
		}
	}
	flags, err := kubeadm.SocketFlags(j.CRISocket)
	if err != nil && j.CRISocket != "" {
		return nil, fault.New(fault.Usage, "--%s %w", FlagCRISocket, err)
	}
	add(FlagNodeName, j.NodeName, config.NodeConfig{Node: config.Node{Name: j.NodeName}})
	add(FlagCRISocket, j.CRISocket, config.NodeConfig{Kubelet: config.Kubelet{Flags: flags}})
	add(FlagPatches, j.PatchDirectory,
		config.NodeConfig{Kubelet: config.Kubelet{PatchDirectory: absolute(j.PatchDirectory)}})
	return layers, nil
}

// discoveryLayers returns a layer for each flag, so that a finding names the flag. below is the config so far.
func (j Join) discoveryLayers(below *config.NodeConfig) ([]decode.Source, error) {
	if len(j.Args) > 1 {
		// The others are not shown: one may be a token that lost its flag.
		return nil, fault.New(fault.Usage, "there are %d arguments", len(j.Args)).
			Fix("give one API server endpoint, as HOST:PORT")
	}
	if len(j.Args) == 1 && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(j.Args[0])) {
		return nil, fault.New(fault.Usage, "%s is not an API server endpoint", j.Args[0]).Fix("name a config with --config")
	}
	var (
		layers  []decode.Source
		earlier config.Discovery
	)
	if below.Discovery != nil {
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

	if len(j.Args) == 1 {
		addByToken(joinKey, config.BootstrapTokenDiscovery{APIServerEndpoint: j.Args[0]})
	}
	if len(j.CACertHashes) > 0 {
		addByToken("--"+FlagCACertHash, config.BootstrapTokenDiscovery{CACertHashes: j.CACertHashes})
	}
	if skip := j.SkipVerification; skip != nil && *skip {
		addByToken("--"+FlagSkipVerification, config.BootstrapTokenDiscovery{UnsafeSkipCAVerification: true})
	} else if skip != nil && earlier.BootstrapToken != nil {
		// A built layer cannot say false.
		const verify = "discovery: {bootstrapToken: {unsafeSkipCAVerification: false}}"
		layers = append(layers, decode.Source{Name: "--" + FlagSkipVerification, Data: []byte(verify)})
	}
	if j.DiscoveryToken != "" {
		addByToken("--"+FlagDiscoveryToken, config.BootstrapTokenDiscovery{Token: config.Literal(j.DiscoveryToken)})
	}
	if j.File != "" {
		add("--"+FlagDiscoveryFile, config.Discovery{File: &config.FileDiscovery{KubeConfigPath: j.File}})
	}
	if j.TLSBootstrapToken != "" {
		add("--"+FlagTLSBootstrapToken, config.Discovery{TLSBootstrapToken: config.Literal(j.TLSBootstrapToken)})
	}

	hasDiscoveryToken := j.DiscoveryToken != "" || earlier.BootstrapToken != nil && earlier.BootstrapToken.Token.IsSet()
	switch {
	case j.Token == "":
	case byToken && !hasDiscoveryToken:
		// An empty TLS bootstrap token follows this one.
		addByToken("--"+FlagToken, config.BootstrapTokenDiscovery{Token: config.Literal(j.Token)})
	case j.TLSBootstrapToken == "" && !earlier.TLSBootstrapToken.IsSet():
		add("--"+FlagToken, config.Discovery{TLSBootstrapToken: config.Literal(j.Token)})
	}
	return layers, nil
}
