package kubeletconfig

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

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
	// ClientCertID is a few letters or digits that change with the ready client certificate.
	ClientCertID string

	// ClusterConfig is the cluster's kubelet-config: over the agent's defaults, under the user's.
	ClusterConfig map[string]any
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
	HealthzURL string
	// CgroupDriver is empty on Windows.
	CgroupDriver string
	// RuntimeEndpoint is empty for dockershim.
	RuntimeEndpoint string
	RegistersNode   bool
}

type renderer struct {
	Input
	flags    flagSet
	fields   document
	user     document
	warnings []string
}

// Render returns kubelet's settings. If Validate finds errors, it returns those.
func Render(in Input) (Settings, error) {
	if err := Validate(in.Config, &in.Version, in.Windows).Err(); err != nil {
		return Settings{}, err
	}
	r := &renderer{Input: in, flags: newFlagSet(in.Config.Kubelet.Flags)}
	if err := r.layerFields(); err != nil {
		return Settings{}, err
	}
	r.dropRemovedFlags()
	// The labels and taints of an unmanaged kubelet have only been warned about, and go nowhere.
	if err := r.register(); err != nil && !in.Config.Kubelet.Unmanaged {
		return Settings{}, err
	}
	r.addExtraFlags()
	r.setCredentials()
	r.setCloudProvider()
	r.setNodeIP()
	r.setWindowsFlags()
	endpoint := r.setRuntime()
	r.dropRemovedGates()

	file, err := r.fields.yaml()
	if err != nil {
		return Settings{}, err
	}
	register, _ := effective(r.flags, "register-node", r.fields, "registerNode")
	return Settings{
		NodeName:        in.NodeName,
		Args:            r.flags.args(),
		ConfigFile:      file,
		Warnings:        r.warnings,
		Reads:           r.cloudConfigsRead(),
		HealthzURL:      healthzURL(r.flags, r.fields),
		CgroupDriver:    r.cgroupDriver(),
		RuntimeEndpoint: endpoint,
		RegistersNode:   !isFalse(register),
	}, nil
}

func (r *renderer) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *renderer) cgroupDriver() string {
	if r.Windows {
		return ""
	}
	driver, _ := effective(r.flags, "cgroup-driver", r.fields, fieldCgroupDriver)
	return cmp.Or(driver, "cgroupfs")
}

func (r *renderer) cloudConfigsRead() []string {
	named := []string{r.flags[flagACRConfig]}
	if r.flags.provider() == providerInTree {
		named = append(named, r.flags[flagCloudConfig])
	}
	var read []string
	for _, file := range []string{r.Paths.CloudConfig, r.Paths.InTreeCloudConfig} {
		isFile := func(path string) bool { return samePath(path, file, r.Windows) }
		if slices.ContainsFunc(named, isFile) && !slices.Contains(read, file) {
			read = append(read, file)
		}
	}
	return read
}

// HealthzURL is where a kubelet with this config tells its health, or "" if it does not.
func HealthzURL(cfg *config.NodeConfig) string {
	return healthzURL(newFlagSet(cfg.Kubelet.Flags), cfg.Kubelet.Config)
}

func healthzURL(flags flagSet, fields document) string {
	text, _ := effective(flags, "healthz-port", fields, "healthzPort")
	port, err := strconv.ParseInt(text, 0, 32)
	if err != nil {
		port = 10248
	}
	if port <= 0 {
		return ""
	}
	host, _ := effective(flags, "healthz-bind-address", fields, "healthzBindAddress")
	switch host {
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	return "http://" + net.JoinHostPort(host, strconv.FormatInt(port, 10)) + "/healthz"
}
