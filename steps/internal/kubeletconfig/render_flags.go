package kubeletconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const gateNoProviders = "DisableCloudProviders"

// setTaints puts them all in the flag, which would replace the field. Of two for a slot the later wins.
func (r *renderer) setTaints() error {
	extra, inFlag := splitList(newFlagSet(r.ExtraFlags)[flagTaints]), splitList(r.flags[flagTaints])
	bySlot := map[string]string{}
	for _, text := range slices.Concat(extra, r.fields.taints(), inFlag, r.Config.Node.Taints) {
		taint, slot, err := parseTaint(text)
		if err != nil {
			return err
		}
		bySlot[slot] = taint
	}
	delete(r.fields, fieldTaints)
	if len(bySlot) > 0 {
		r.flags[flagTaints] = strings.Join(slices.Sorted(maps.Values(bySlot)), ",")
	}
	return nil
}

// setIdentity sets the node's name, provider ID and labels.
func (r *renderer) setIdentity() {
	r.flags.setDefault(flagHostname, r.NodeName)
	labels := map[string]string{}
	for key, text := range r.ExtraLabels {
		labels[key] = labelValue(text)
	}
	// The in-tree provider labels the node at registration, and works out its own ID, which can never change.
	if r.flags.provider() != providerInTree {
		if _, set := optionsOf(r.Config).fields[fieldProviderID]; !set {
			r.flags.setDefault("provider-id", r.ProviderID)
		}
		// These let a pod that selects on topology be placed before the cloud controller has labelled the node.
		for key, text := range map[string]string{
			corev1.LabelTopologyRegion:     strings.ToLower(r.Region),
			corev1.LabelTopologyZone:       strings.ToLower(r.Zone),
			corev1.LabelInstanceTypeStable: r.Size,
		} {
			if value := labelValue(text); value != "" {
				labels[key] = value
			}
		}
	}
	maps.Copy(labels, splitPairs(r.flags[flagLabels]))
	maps.Copy(labels, r.Config.Node.Labels)
	if len(labels) > 0 {
		r.flags[flagLabels] = joinPairs(labels)
	}
}

func (r *renderer) setCredentials() {
	r.flags[flagConfig] = r.Paths.ConfigFile
	r.flags[flagKubeconfig] = r.Paths.Kubeconfig
	r.flags.setDefault(flagBootstrap, r.Paths.BootstrapKubeconfig)

	// A kubelet that rotates prefers the copy in its certificate folder to the one it is given.
	// A folder for each ready certificate makes it start from a new one.
	certDir := r.Paths.CertDir
	if isTrue(r.get("rotate-certificates", fieldRotate)) && r.Paths.BootstrapKubeconfig == "" {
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
	if samePath(r.fields.text(field), own, r.Windows) {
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
	if r.Version.Minor == 29 && inTree {
		r.switchOffByDefault(gateNoProviders)
	}
	if r.Version.Minor == 29 && r.flags[flagACRConfig] != "" {
		r.switchOffByDefault("DisableKubeletCloudCredentialProviders")
	}
}

func (r *renderer) setNodeIP() {
	if len(r.NodeIPs) == 0 || r.flags.has(flagNodeIP) {
		return
	}
	r.flags[flagNodeIP] = r.NodeIPs[0].String()
	if len(r.NodeIPs) > 1 && r.takesTwoIPs(r.Version) {
		r.flags[flagNodeIP] += "," + r.NodeIPs[1].String()
	} else if len(r.NodeIPs) > 1 {
		r.warnf("kubelet %s takes one node IP with --cloud-provider=%s, so it gets %s and not %s",
			r.Version, r.flags.provider(), r.NodeIPs[0], r.NodeIPs[1])
	}
}

func (r *renderer) setWindowsFlags() {
	if !r.Windows {
		return
	}
	r.flags.setDefault(flagWindowsService, "true")
	// A service has no console. A file is the only log, for as long as kubelet can write one.
	chosen := optionsOf(r.Config).fields["logging"] != nil ||
		slices.ContainsFunc([]string{"log-file", "log-dir", "logtostderr", "logging-format"}, r.flags.has)
	if knownFlags()["log-file"].has(r.Version) && !chosen {
		r.flags["log-file"], r.flags["logtostderr"] = `C:\k\kubelet.log`, "false"
	}
	// In the config file, some kubelets take an empty value for a missing one and use Linux's default.
	for flag, field := range map[string]string{
		"resolv-conf": fieldResolvConf, "enforce-node-allocatable": "enforceNodeAllocatable",
	} {
		if isOff(r.fields.text(field)) && !r.flags.has(flag) {
			r.flags[flag] = ""
		}
	}
}

func (r *renderer) setRuntime() {
	containerd := layoutOf(r.Windows).Paths.ContainerdEndpoint
	switch {
	case r.flags[flagRuntime] == runtimeDocker:
		r.flags.setDefault("network-plugin", "cni")
	case r.get(flagRuntimeEndpoint, fieldRuntimeEndpoint) != "":
	case laterFields()[fieldRuntimeEndpoint].has(r.Version):
		r.fields[fieldRuntimeEndpoint] = containerd
	default:
		r.flags.setDefault(flagRuntimeEndpoint, containerd)
	}
	if !r.Version.AtLeast(24) {
		r.flags.setDefault(flagRuntime, runtimeRemote)
	}
}
