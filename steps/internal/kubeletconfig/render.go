package kubeletconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"azure-node-agent/agent/config"
)

// Paths are files as the node sees them.
type Paths struct {
	ConfigFile string
	// Kubeconfig is empty for a standalone kubelet.
	Kubeconfig string
	// BootstrapKubeconfig is empty without discovery.
	BootstrapKubeconfig string
	CertDir             string
	CA                  string
	ServingCert         string
	ServingKey          string
	Manifests           string
	// CloudConfig is azure.json. It and InTreeCloudConfig are empty when the node gets no such file.
	CloudConfig       string
	InTreeCloudConfig string
}

// Input is everything that kubelet's settings depend on.
type Input struct {
	Config  *config.NodeConfig
	Version Version
	Windows bool
	Paths   Paths

	NodeName string
	NodeIPs  []netip.Addr
	// Region, Zone and Size are the values of the node's topology and instance type labels.
	ProviderID, Region, Zone, Size string

	// CgroupDriver is the container runtime's, if known.
	CgroupDriver string
	// ResolvConf is set when systemd-resolved is in use.
	ResolvConf string
	// HasResolvedFile says that ResolvedFile exists, whether or not the machine itself goes by it.
	HasResolvedFile bool
	// ClientCertID is a few letters or digits that change with the ready client certificate.
	ClientCertID string

	// ClusterConfig is the cluster's kubelet-config: over the agent's defaults, under the user's.
	ClusterConfig map[string]any
	// ClusterUnknown says that the cluster may have one, and was not asked.
	ClusterUnknown bool
	// ExtraFlags, ExtraConfig and ExtraLabels are other steps' defaults, under the user's.
	// Of the flags only taints are merged: labels go in ExtraLabels, and feature gates in ExtraConfig.
	ExtraFlags  map[string]string
	ExtraConfig map[string]any
	ExtraLabels map[string]string
}

// Settings is how kubelet is started, and what follows from that.
type Settings struct {
	NodeName string
	// Args are sorted, each as --flag=value.
	Args       []string
	ConfigFile []byte
	// Warnings holds only what Validate could not know.
	Warnings []string
	// Reads holds the cloud config files of Paths that this kubelet reads.
	Reads []string
	// HealthzURL is empty when the endpoint is switched off.
	HealthzURL    string
	RegistersNode bool
	// ShutdownPeriod is zero unless kubelet holds a shutdown back for its pods.
	ShutdownPeriod time.Duration
}

type renderer struct {
	Input
	options
	warnings []string
}

// Render returns kubelet's settings. If Validate finds errors, it returns those.
func Render(in Input) (Settings, error) {
	if err := Validate(in.Config, &in.Version, in.Windows).Err(); err != nil {
		return Settings{}, err
	}
	r := &renderer{Input: in, options: options{newFlagSet(in.Config.Kubelet.Flags), defaultFields()}}
	if err := r.layerFields(); err != nil {
		return Settings{}, err
	}
	r.dropRemovedFlags(r.Version)
	r.keepDefaultThresholds(r.Version, r.Windows)
	if laterFields()[fieldMergeEviction].notYet(r.Version) {
		delete(r.fields, fieldMergeEviction)
	}
	if !r.Windows && r.Version.AtLeast(gracefulShutdownFrom) {
		r.shutDownGracefully(in.Config.Kubelet.Config)
	}
	if err := r.checkWithCluster(); err != nil {
		return Settings{}, err
	}
	// The taints of an unmanaged kubelet have only been warned about, and go nowhere.
	if err := r.setTaints(); err != nil && !in.Config.Kubelet.Unmanaged {
		return Settings{}, fmt.Errorf("the cluster's kubelet-config or another step sets a bad taint: %w", err)
	}
	r.setIdentity()
	for name, value := range newFlagSet(in.ExtraFlags) {
		r.flags.setDefault(name, value)
	}
	r.setCredentials()
	r.setCloudProvider()
	r.setNodeIP()
	r.setWindowsFlags()
	r.setRuntime()
	r.dropRemovedGates()

	var args []string
	for name, value := range r.flags {
		args = append(args, "--"+name+"="+value)
	}
	slices.Sort(args)
	file, err := r.fields.yaml()
	if in.ClusterUnknown {
		file = append([]byte(unknownNotice), file...)
	}
	return Settings{
		NodeName:      in.NodeName,
		Args:          args,
		ConfigFile:    file,
		Warnings:      r.warnings,
		Reads:         slices.DeleteFunc([]string{in.Paths.CloudConfig, in.Paths.InTreeCloudConfig}, r.ignores),
		HealthzURL:    r.healthzURL(),
		RegistersNode: !isFalse(r.get("register-node", "registerNode")),

		ShutdownPeriod: r.shutdownPeriod(),
	}, err
}

const unknownNotice = `# Rendered offline, and not for a node. Unknown: the cluster's kubelet-config, which may add
# fields, such as clusterDNS and clusterDomain, and replace the agent's defaults.
`

// checkWithCluster settles what Validate had to leave open.
func (r *renderer) checkWithCluster() error {
	c := &checker{options: r.options, cfg: r.Config, version: r.Version, known: true, windows: r.Windows}
	c.checkRelations(r.ClusterUnknown)
	return c.findings.Err()
}

func (r *renderer) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// ignores reports whether kubelet does not read a cloud config file.
func (r *renderer) ignores(file string) bool {
	byProvider := r.flags.provider() == providerInTree && samePath(r.flags[flagCloudConfig], file, r.Windows)
	return !byProvider && !samePath(r.flags[flagACRConfig], file, r.Windows)
}
