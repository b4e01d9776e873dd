package main

import (
	"github.com/spf13/pflag"

	"azure-node-agent/agent/load"
)

// addJoinFlags adds kubeadm join's, so that its command line works with "agent run" in front. The result reads
// them, and takes the command's arguments for the endpoint.
func addJoinFlags(flags *pflag.FlagSet) func() load.Join {
	var join load.Join
	flags.StringVar(&join.Token, load.FlagToken, "",
		"bootstrap `TOKEN` for whichever of the discovery and TLS bootstrap tokens is not set")
	flags.StringVar(&join.DiscoveryToken, load.FlagDiscoveryToken, "",
		"bootstrap `TOKEN` that checks the signature of cluster-info")
	flags.StringVar(&join.TLSBootstrapToken, load.FlagTLSBootstrapToken, "",
		"bootstrap `TOKEN` that kubelet asks for its certificate with")
	flags.StringSliceVar(&join.CACertHashes, load.FlagCACertHash, nil,
		"`PIN` of the cluster CA's public key, as sha256:HEX; repeatable")
	skipVerification := flags.Bool(load.FlagSkipVerification, false, "allow token discovery with no pin")
	flags.StringVar(&join.File, load.FlagDiscoveryFile, "",
		"kubeconfig that names the cluster, as a `PATH` or an https URL")
	return func() load.Join {
		join.Args = flags.Args()
		if flags.Changed(load.FlagSkipVerification) {
			join.SkipVerification = skipVerification
		}
		return join
	}
}
