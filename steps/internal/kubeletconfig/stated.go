package kubeletconfig

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
)

var (
	flagsField  = config.Field{"kubelet", "flags"}
	configField = config.Field{"kubelet", "config"}
)

// Stated returns a setting that the user gave as a flag or as a config field, and where. The flag
// wins, as it does in kubelet. The place is nil if there is neither.
func Stated(cfg *config.NodeConfig, flag, field string) (string, config.Field) {
	switch user := optionsOf(cfg); {
	case user.flags.has(flag):
		return user.flags[flag], flagsField.Child("--" + flag)
	case user.fields[field] != nil:
		return user.fields.text(field), configField.Child(field)
	}
	return "", nil
}

// NodeName returns the name that the config gives the node, in node.name or --hostname-override,
// or "" when it gives none.
func NodeName(cfg *config.NodeConfig) string {
	if name, ok := optionsOf(cfg).flags[flagHostname]; ok {
		return canonicalName(name)
	}
	return canonicalName(cfg.Node.Name)
}

// canonicalName is what kubelet makes of a host name.
func canonicalName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// NodeIPs returns the addresses that the config gives the node, in node.ips or --node-ip.
func NodeIPs(cfg *config.NodeConfig) []netip.Addr {
	if ips := parseIPs(splitList(optionsOf(cfg).flags[flagNodeIP])); len(ips) > 0 {
		return ips
	}
	return parseIPs(cfg.Node.IPs)
}

// parseIPs leaves out 0.0.0.0 and ::, which only choose a family.
func parseIPs(texts []string) (ips []netip.Addr) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil && !ip.IsUnspecified() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// HealthzURL is where a kubelet with this config tells its health, or "" if it does not.
func HealthzURL(cfg *config.NodeConfig) string { return optionsOf(cfg).healthzURL() }

// NeedsCloudConfig reports whether a pool with these flags, as the user wrote them, needs
// azure.json. It does unless all three cloud flags are present and empty.
func NeedsCloudConfig(flags map[string]string) bool {
	set := newFlagSet(flags)
	return slices.ContainsFunc([]string{flagCloudProvider, flagCloudConfig, flagACRConfig}, func(name string) bool {
		return !set.has(name) || set[name] != ""
	})
}

// UsesExternalProvider reports whether the node waits for a cloud controller to initialise it.
func UsesExternalProvider(flags map[string]string) bool {
	return newFlagSet(flags).provider() == providerExternal
}

// UsesDockershim reports whether the flags ask for Docker. Validate refuses that from 1.24.
func UsesDockershim(flags map[string]string) bool {
	return newFlagSet(flags)[flagRuntime] == runtimeDocker
}

// ServerTLSBootstrap reports whether kubelet asks the cluster for its serving certificate.
func ServerTLSBootstrap(cfg *config.NodeConfig, clusterConfig map[string]any) bool {
	const field = "serverTLSBootstrap"
	return isTrue(cmp.Or(optionsOf(cfg).get("rotate-server-certificates", field), document(clusterConfig).text(field)))
}
