package kubeletconfig

import (
	"maps"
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

	// powerShellEmpty is how aks-engine writes an empty value for Windows.
	powerShellEmpty = `""""`
)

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

func flagValue(written string) string {
	if written == powerShellEmpty {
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

func (f flagSet) args() []string {
	args := make([]string, 0, len(f))
	for name, value := range f {
		args = append(args, "--"+name+"="+value)
	}
	slices.Sort(args)
	return args
}

// effective returns a setting as kubelet resolves it: the flag, else the config field.
func effective(flags flagSet, flag string, fields document, field string) (string, bool) {
	if value, ok := flags[flag]; ok {
		return value, true
	}
	return fields.text(field)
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
func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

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
	value, ok := effective(newFlagSet(cfg.Kubelet.Flags), "rotate-server-certificates", cfg.Kubelet.Config, field)
	if !ok {
		value, _ = document(clusterConfig).text(field)
	}
	return isTrue(value)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
