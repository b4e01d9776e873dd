package main

import (
	"github.com/spf13/pflag"

	"azure-node-agent/agent/load"
)

// joinFlags are kubeadm join's, so that its command line works with "agent run" in front.
type joinFlags struct {
	join             load.Join
	skipVerification bool
	flags            *pflag.FlagSet
}

func (f *joinFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.join.Token, load.FlagToken, "",
		"bootstrap `TOKEN` for whichever of the discovery and TLS bootstrap tokens is not set")
	flags.StringVar(&f.join.DiscoveryToken, load.FlagDiscoveryToken, "",
		"bootstrap `TOKEN` that checks the signature of cluster-info")
	flags.StringVar(&f.join.TLSBootstrapToken, load.FlagTLSBootstrapToken, "",
		"bootstrap `TOKEN` that kubelet asks for its certificate with")
	flags.StringSliceVar(&f.join.CACertHashes, load.FlagCACertHash, nil,
		"`PIN` of the cluster CA's public key, as sha256:HEX; repeatable")
	flags.BoolVar(&f.skipVerification, load.FlagSkipVerification, false, "allow token discovery with no pin")
	flags.StringVar(&f.join.File, load.FlagDiscoveryFile, "",
		"kubeconfig that names the cluster, as a `PATH` or an https URL")
}

func (f *joinFlags) request(args []string) load.Join {
	join := f.join
	join.Args = args
	if f.flags != nil && f.flags.Changed(load.FlagSkipVerification) {
		join.SkipVerification = &f.skipVerification
	}
	return join
}
