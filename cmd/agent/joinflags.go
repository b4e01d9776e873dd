package main

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/load"
)

const (
	flagControlPlane = "control-plane"
	flagRootfs       = "rootfs"
	flagSkipPhases   = "skip-phases"
)

// unusedFlags are those of kubeadm join that make no difference to the agent, by the reason. A switch ends in ?.
var unusedFlags = map[string]string{
	kubeadm.NoPreflight:         "ignore-preflight-errors",
	"it is for a control plane": "apiserver-advertise-address apiserver-bind-port certificate-key",
	"--log-level says what the agent logs": `v vmodule add-dir-header? alsologtostderr? log-backtrace-at log-dir log-file
		log-file-max-size logtostderr? one-output? skip-headers? skip-log-headers? stderrthreshold`,
}

// joinFlags are kubeadm join's, so that its command line works with "agent join" or "agent run" in front.
type joinFlags struct {
	flags                          *pflag.FlagSet
	join                           load.Join
	skipVerification, controlPlane bool
	rootfs                         string
	skipPhases                     []string
	// whyUnused has a reason for each flag that is only mentioned.
	whyUnused map[string]string
}

func addJoinFlags(flags *pflag.FlagSet) *joinFlags {
	f := &joinFlags{flags: flags, whyUnused: map[string]string{}}
	flags.SetNormalizeFunc(withDashes)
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
	flags.StringVar(&f.join.NodeName, load.FlagNodeName, "", "the node's `NAME`")
	flags.StringVar(&f.join.CRISocket, load.FlagCRISocket, "", "the container runtime's `SOCKET`")
	flags.StringVar(&f.join.PatchDirectory, load.FlagPatches, "", "`DIR` with kubeadm's patches for kubelet's config")

	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	hidden.BoolVar(&f.controlPlane, flagControlPlane, false, "")
	hidden.StringVar(&f.rootfs, flagRootfs, "", "")
	hidden.StringSliceVar(&f.skipPhases, flagSkipPhases, nil, "")
	for reason, names := range unusedFlags {
		for _, name := range addLooseFlags(hidden, names) {
			f.whyUnused[name] = reason
		}
	}
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(hidden)
	return f
}

// addLooseFlags adds flags that take any value, and returns their names.
func addLooseFlags(flags *pflag.FlagSet, list string) (names []string) {
	for _, word := range strings.Fields(list) {
		name, isSwitch := strings.CutSuffix(word, "?")
		if names = append(names, name); isSwitch {
			flags.Bool(name, false, "")
		} else {
			flags.StringP(name, map[string]string{"v": "v"}[name], "", "")
		}
	}
	return names
}

// withDashes reads _ as -, as Kubernetes programs do.
func withDashes(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "experimental-patches" {
		return load.FlagPatches
	}
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}

// hasOnlyFile is true for a line whose flags of token discovery kubeadm drops.
func (f *joinFlags) hasOnlyFile() bool { return f.join.File != "" && f.flags.NArg() == 0 }

// value takes the command's arguments for the endpoint.
func (f *joinFlags) value() load.Join {
	join := f.join
	join.Args = f.flags.Args()
	if f.hasOnlyFile() {
		join.DiscoveryToken, join.CACertHashes = "", nil
	} else if f.flags.Changed(load.FlagSkipVerification) {
		join.SkipVerification = &f.skipVerification
	}
	return join
}

// check mentions each flag that is not used, and reports whether the line leaves nothing to do.
func (f *joinFlags) check() (changesNothing bool, _ error) {
	switch {
	case f.controlPlane:
		return false, fault.New(fault.Usage, "--%s: the agent joins only workers", flagControlPlane).
			Fix("use kubeadm for this node")
	case f.rootfs != "" && f.rootfs != "/":
		return false, fault.New(fault.Usage, "--%s: the agent does not change its root", flagRootfs).
			Fix("run it with chroot")
	case slices.Contains(f.skipPhases, kubeadm.JoinPhase):
		changesNothing = true
		log.Warnf("--%s leaves out %s, so this is a dry run", flagSkipPhases, kubeadm.JoinPhase)
	case len(f.skipPhases) > 0:
		f.whyUnused[flagSkipPhases] = kubeadm.NoPhases
	}
	if f.hasOnlyFile() {
		for _, name := range []string{load.FlagDiscoveryToken, load.FlagCACertHash, load.FlagSkipVerification} {
			f.whyUnused[name] = "--" + load.FlagDiscoveryFile + " names the cluster"
		}
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if reason := f.whyUnused[flag.Name]; reason != "" {
			log.Warnf("--%s is not used: %s", flag.Name, reason)
		}
	})
	return changesNothing, nil
}
