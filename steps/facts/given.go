package facts

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Given is what a step knows without waiting: the config, the host, and what follows from the two.
type Given struct {
	Options
	// Paths are the host's, with the kubeconfig that this config has kubelet use.
	Paths host.Paths
	// foundAzureJSON is whether someone else's file was there before the run, which may write one itself.
	foundAzureJSON bool
}

// IsWindows says only which steps, checks and settings apply, and picks kubelet's own tables.
// How a thing is done on either system is the host's business.
func (g Given) IsWindows() bool { return g.Host.OS == host.Windows }

func (g Given) UsesIPv6() bool {
	return g.Config.Network.DHCPv6 || slices.Contains(g.Config.Node.IPFamilies, config.IPv6) ||
		slices.ContainsFunc(kubeletconfig.NodeIPs(g.Config), netip.Addr.Is6)
}

func (g Given) IsControlPlane() bool { return g.Config.Role == config.RoleControlPlane }

func (g Given) CertPath(name string) string { return g.Host.Join(g.Paths.CertDir, name) }

// OtherRuntime names kubelet's runtime, unless that is containerd.
func (g Given) OtherRuntime() string {
	if kubeletconfig.UsesDockershim(g.Config.Kubelet.Flags) {
		return "Docker"
	}
	endpoint, _ := g.KubeletSetting("container-runtime-endpoint", "containerRuntimeEndpoint")
	if strings.HasSuffix(endpoint, "/run/containerd/containerd.sock") ||
		strings.HasSuffix(endpoint, "/pipe/containerd-containerd") {
		return ""
	}
	return endpoint
}

// UsesDocker is true with kubelet's built-in shim, and with cri-dockerd.
func (g Given) UsesDocker() bool {
	return kubeletconfig.UsesDockershim(g.Config.Kubelet.Flags) || strings.HasSuffix(g.OtherRuntime(), "/cri-dockerd.sock")
}

func (g Given) ContainerdPath() string {
	return cmp.Or(g.Config.Containerd.ConfigFile, g.Paths.ContainerdConfig)
}

// FieldError is a fault in the config that shows only during a run.
func (g Given) FieldError(field config.Field, format string, args ...any) error {
	return config.Findings{g.Config.Errorf(field, format, args...)}.Err()
}

func (g Given) ValueError(field config.Field, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.CodeOf(err) == fault.Unclassified:
		return g.FieldError(field, "%v", err)
	}
	return fmt.Errorf("%s: %w", field, err)
}

// PlaceOf gives "field in file:line", or the field alone if no file set it.
func (g Given) PlaceOf(field config.Field) string {
	if where := g.Config.Where(field); where != "" {
		return field.String() + " in " + where
	}
	return field.String()
}

// CertificateError names the field that holds a bad certificate or key. It returns nil for nil.
func (g Given) CertificateError(field config.Field, err error) error {
	switch {
	case err == nil:
		return nil
	case fault.CodeOf(err) == fault.Clock:
		return fault.New(fault.Clock, "%s: %w", field, err).
			Fix("check this machine's time synchronisation; if the clock is right, replace %s", g.PlaceOf(field))
	}
	return fault.New(fault.Certificate, "%s: %w", field, err).Fix("replace %s", g.PlaceOf(field))
}
