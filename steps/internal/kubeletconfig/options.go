package kubeletconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
)

// The flags that more than one rule looks at.
const (
	flagACRConfig       = "azure-container-registry-config"
	flagBootstrap       = "bootstrap-kubeconfig"
	flagCertDir         = "cert-dir"
	flagCloudConfig     = "cloud-config"
	flagCloudProvider   = "cloud-provider"
	flagConfig          = "config"
	flagFeatureGates    = "feature-gates"
	flagHostname        = "hostname-override"
	flagKubeconfig      = "kubeconfig"
	flagLabels          = "node-labels"
	flagNodeIP          = "node-ip"
	flagRuntime         = "container-runtime"
	flagRuntimeEndpoint = "container-runtime-endpoint"
	flagTaints          = "register-with-taints"
	flagWindowsService  = "windows-service"
)

const (
	providerInTree   = "azure"
	providerExternal = "external"
	runtimeRemote    = "remote"
	runtimeDocker    = "docker"
)

// options are a kubelet's flags and its config file: the user's, or those being rendered.
type options struct {
	flags  flagSet
	fields document
}

func optionsOf(cfg *config.NodeConfig) options {
	if len(cfg.Kubelet.Patches) > 0 {
		return Layered(cfg).options
	}
	return options{newFlagSet(cfg.Kubelet.Flags), cfg.Kubelet.Config}
}

// get returns a setting as kubelet resolves it: the flag, else the config field.
func (o options) get(flag, field string) string {
	if o.flags.has(flag) {
		return o.flags[flag]
	}
	return o.fields.text(field)
}

// gate returns a feature gate's value, or "". Kubelet merges the flag and the field gate by gate.
func (o options) gate(name string) string {
	return cmp.Or(splitPairs(o.flags[flagFeatureGates])[name], o.fields.section(fieldGates).text(name))
}

func (o options) dropRemovedFlags(version Version) {
	maps.DeleteFunc(o.flags, func(name, _ string) bool { return knownFlags()[name].removed(version) })
}

// takesTwoIPs reports whether --node-ip may hold an address of each family.
func (o options) takesTwoIPs(version Version) bool {
	switch o.flags.provider() {
	case "":
		return version.AtLeast(21) || version.Minor == 20 && isTrue(o.gate("IPv6DualStack"))
	case providerExternal:
		return version.AtLeast(29) || version.AtLeast(27) && isTrue(o.gate("CloudDualStackNodeIPs"))
	}
	return false
}

func (o options) healthzURL() string {
	port, err := strconv.ParseInt(o.get("healthz-port", "healthzPort"), 0, 32)
	if err != nil {
		port = 10248
	} else if port <= 0 {
		return ""
	}
	address := o.get("healthz-bind-address", "healthzBindAddress")
	loopback := map[string]string{"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}[address]
	return "http://" + net.JoinHostPort(cmp.Or(loopback, address), strconv.FormatInt(port, 10)) + "/healthz"
}

// flagSet is keyed by name without dashes. A missing key and an empty value differ.
type flagSet map[string]string

func newFlagSet(written map[string]string) flagSet {
	flags := make(flagSet, len(written))
	for _, key := range sortedKeys(written) {
		flags[flagName(key)] = flagValue(written[key])
	}
	return flags
}

// flagName reads an underscore as a dash, as kubelet does.
func flagName(key string) string {
	return strings.ReplaceAll(strings.TrimLeft(key, "-"), "_", "-")
}

// flagValue knows how aks-engine writes an empty value for Windows.
func flagValue(written string) string {
	if written == `""""` {
		return ""
	}
	return written
}

func (f flagSet) has(name string) bool {
	_, ok := f[name]
	return ok
}

// setDefault never adds an empty value.
func (f flagSet) setDefault(name, value string) {
	if value != "" && !f.has(name) {
		f[name] = value
	}
}

func (f flagSet) provider() string {
	if provider, ok := f[flagCloudProvider]; ok {
		return provider
	}
	return providerExternal
}

// sameSetting reports whether two names, of flags or of config fields, differ only as max-pods and maxPods do.
func sameSetting(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "-", ""), strings.ReplaceAll(b, "-", ""))
}

func isTrue(value string) bool {
	on, err := strconv.ParseBool(value)
	return err == nil && on
}

func isFalse(value string) bool {
	on, err := strconv.ParseBool(value)
	return err == nil && !on
}

// splitList returns the items of a comma-separated value, without empty ones.
func splitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// splitPairs reads a list of labels or feature gates. It leaves out an item without '=', which Validate refuses.
func splitPairs(list string) map[string]string {
	pairs := map[string]string{}
	for _, item := range splitList(list) {
		if key, value, ok := strings.Cut(item, "="); ok {
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return pairs
}

func joinPairs[V any](pairs map[string]V) string {
	var items []string
	for _, key := range sortedKeys(pairs) {
		items = append(items, fmt.Sprintf("%s=%v", key, pairs[key]))
	}
	return strings.Join(items, ",")
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
