package kubeletconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	gateNoProviders           = "DisableCloudProviders"
	gateNoCredentialProviders = "DisableKubeletCloudCredentialProviders"
)

func (r *renderer) dropRemovedFlags() {
	maps.DeleteFunc(r.flags, func(name, _ string) bool { return knownFlags()[name].removed(r.Version) })
}

// register sets the node's name, provider ID, labels and taints.
func (r *renderer) register() error {
	r.flags.setDefault(flagHostname, r.NodeName)
	// The in-tree provider works out its own ID, and a node's ID can never change.
	if _, set := r.user[fieldProviderID]; !set && r.flags.provider() != providerInTree {
		r.flags.setDefault("provider-id", r.ProviderID)
	}

	labels, err := r.defaultLabels()
	if err != nil {
		return err
	}
	inFlag, _ := parseLabels(r.flags[flagLabels])
	maps.Copy(labels, inFlag)
	maps.Copy(labels, r.Config.Node.Labels)
	if len(labels) > 0 {
		r.flags[flagLabels] = joinPairs(labels)
	}

	// The flag would replace the field, so all taints go in the flag.
	extra := splitList(newFlagSet(r.ExtraFlags)[flagTaints])
	taints, err := mergeTaints(extra, r.fields.taints(), splitList(r.flags[flagTaints]), r.Config.Node.Taints)
	if err != nil {
		return fmt.Errorf("the cluster's kubelet-config or another step sets a bad taint: %w", err)
	}
	delete(r.fields, fieldTaints)
	if taints != "" {
		r.flags[flagTaints] = taints
	}
	return nil
}

// defaultLabels lets a pod that selects on topology be placed before the cloud controller has
// labelled the node. The in-tree provider labels it at registration.
func (r *renderer) defaultLabels() (map[string]string, error) {
	labels := map[string]string{}
	for key, text := range r.ExtraLabels {
		labels[key] = labelValue(text)
		if err := checkLabel(key, labels[key]); err != nil {
			return nil, err
		}
	}
	if r.flags.provider() == providerInTree {
		return labels, nil
	}
	for key, text := range map[string]string{
		corev1.LabelTopologyRegion:     strings.ToLower(r.Region),
		corev1.LabelTopologyZone:       strings.ToLower(r.Zone),
		corev1.LabelInstanceTypeStable: r.Size,
	} {
		if value := labelValue(text); value != "" {
			labels[key] = value
		}
	}
	return labels, nil
}

func (r *renderer) addExtraFlags() {
	extra := newFlagSet(r.ExtraFlags)
	for _, name := range sortedKeys(extra) {
		switch {
		case !knownFlags()[name].has(r.Version):
			r.warnf("kubelet %s has no --%s, so the agent does not set it", r.Version, name)
		case !r.flags.has(name):
			r.flags[name] = extra[name]
		}
	}
}

func (r *renderer) setCredentials() {
	r.flags[flagConfig] = r.Paths.ConfigFile
	r.flags[flagKubeconfig] = r.Paths.Kubeconfig
	r.flags.setDefault(flagBootstrap, r.Paths.BootstrapKubeconfig)

	// A kubelet that rotates prefers the copy in its certificate folder to the one it is given.
	// A folder for each ready certificate makes it start from a new one.
	certDir := r.Paths.CertDir
	rotate, _ := effective(r.flags, "rotate-certificates", r.fields, fieldRotate)
	if isTrue(rotate) && r.Paths.BootstrapKubeconfig == "" {
		if r.ClientCertID == "" || r.flags.has(flagCertDir) {
			r.warnf("kubelet rotates its client certificate and prefers its own copy, "+
				"so a change to credentials.clientCert has no effect until kubelet-client-current.pem is deleted from %s",
				cmp.Or(r.flags[flagCertDir], certDir))
		} else {
			certDir = layoutOf(r.Windows).Join(certDir, r.ClientCertID)
		}
	}
	r.flags.setDefault(flagCertDir, certDir)

	// The agent makes no serving certificate for a kubelet that asks the cluster for one.
	if ServerTLSBootstrap(r.Config, r.ClusterConfig) {
		r.dropPath("tls-cert-file", fieldServingCert, r.Paths.ServingCert)
		r.dropPath("tls-private-key-file", fieldServingKey, r.Paths.ServingKey)
	}
}

func (r *renderer) dropPath(flag, field, own string) {
	if samePath(r.flags[flag], own, r.Windows) {
		delete(r.flags, flag)
	}
	if value, _ := r.fields.text(field); samePath(value, own, r.Windows) {
		delete(r.fields, field)
	}
}

func (r *renderer) setCloudProvider() {
	r.flags.setDefault(flagCloudProvider, providerExternal)
	inTree := r.flags.provider() == providerInTree
	if inTree {
		file := cmp.Or(r.Paths.InTreeCloudConfig, r.Paths.CloudConfig)
		r.flags.setDefault(flagCloudConfig, file)
		r.flags.setDefault(flagACRConfig, cmp.Or(r.flags[flagCloudConfig], file))
		if !r.flags.has(flagCloudConfig) {
			r.warnf("--cloud-provider=azure has no cloud config on this node: change cloudProvider.write, or set --cloud-config")
		}
	}
	// 1.29 still has the Azure code, but switches it off.
	if r.Version.Minor == 29 {
		if inTree {
			r.setDefaultGate(gateNoProviders, false)
		}
		if r.flags[flagACRConfig] != "" {
			r.setDefaultGate(gateNoCredentialProviders, false)
		}
	}
}

func (r *renderer) setNodeIP() {
	if len(r.NodeIPs) == 0 || r.flags.has(flagNodeIP) {
		return
	}
	value := r.NodeIPs[0].String()
	switch provider := r.flags.provider(); {
	case len(r.NodeIPs) == 1:
	case takesTwoIPs(r.Version, provider, effectiveGates(r.flags, r.fields)):
		value += "," + r.NodeIPs[1].String()
	default:
		r.warnf("kubelet %s takes one node IP with --cloud-provider=%s, so it gets %s and not %s",
			r.Version, provider, value, r.NodeIPs[1])
	}
	r.flags[flagNodeIP] = value
}

func (r *renderer) setWindowsFlags() {
	if !r.Windows {
		return
	}
	r.flags.setDefault(flagWindowsService, "true")
	// A service has no console. A file is the only log, for as long as kubelet can write one.
	chosen := r.user["logging"] != nil ||
		slices.ContainsFunc([]string{"log-file", "log-dir", "logtostderr", "logging-format"}, r.flags.has)
	if knownFlags()["log-file"].has(r.Version) && !chosen {
		r.flags["log-file"], r.flags["logtostderr"] = `C:\k\kubelet.log`, "false"
	}
	// In the config file, some kubelets take an empty value for a missing one and use Linux's default.
	for flag, field := range map[string]string{
		"resolv-conf": fieldResolvConf, "enforce-node-allocatable": "enforceNodeAllocatable",
	} {
		if value, _ := r.fields.text(field); isOff(value) && !r.flags.has(flag) {
			r.flags[flag] = ""
		}
	}
}

// setRuntime returns the CRI endpoint, or "" for dockershim.
func (r *renderer) setRuntime() string {
	if r.flags[flagRuntime] == runtimeDocker {
		r.flags.setDefault("network-plugin", "cni")
		return ""
	}
	if !r.Version.AtLeast(24) {
		r.flags.setDefault(flagRuntime, runtimeRemote)
	}
	endpoint, _ := effective(r.flags, flagRuntimeEndpoint, r.fields, fieldRuntimeEndpoint)
	if endpoint != "" {
		return endpoint
	}
	endpoint = layoutOf(r.Windows).Paths.ContainerdEndpoint
	if laterFields()[fieldRuntimeEndpoint].has(r.Version) {
		r.fields[fieldRuntimeEndpoint] = endpoint
	} else {
		r.flags.setDefault(flagRuntimeEndpoint, endpoint)
	}
	return endpoint
}
