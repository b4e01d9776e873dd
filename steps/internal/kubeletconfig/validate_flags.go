package kubeletconfig

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/config"
)

const (
	exitsAtOnce = "makes kubelet exit instead of running the node: remove it"
	// maxArgument is Linux's limit for one argument or environment variable.
	maxArgument = 128<<10 - 1
)

var flagNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)

// checkFlags repeats no value that it does not understand: a flag may hold a password.
func (c *checker) checkFlags() {
	spelt := map[string]string{}
	for _, key := range sortedKeys(c.cfg.Kubelet.Flags) {
		field, name, value := flagsField.Child(key), flagName(key), flagValue(c.cfg.Kubelet.Flags[key])
		switch {
		case c.cfg.Undecodable(field):
		case !flagNamePattern.MatchString(name):
			c.errorf(field,
				`is not a flag's name: write the name as the key and the rest as its value, as in "--max-pods": "30"`)
		case spelt[name] != "":
			c.errorf(field, "is the same flag as %s: keep one", spelt[name])
		case !utf8.ValidString(value) || strings.ContainsFunc(value, cannotTravel):
			c.errorf(field, "the value holds a NUL or is not UTF-8 text, so it cannot be passed to kubelet: retype it")
		case len("--"+name+"="+value) > maxArgument:
			c.errorf(field, "the value is longer than the 128 KiB that an argument can be: use kubelet.config")
		case c.checkFlagExists(field, name, value):
			c.checkFlagValue(field, name, value)
			c.checkTwin(name, value)
		}
		spelt[name] = key
	}
}

// cannotTravel is true for NUL, and for the non-characters that systemd refuses in a variable.
func cannotTravel(r rune) bool {
	return r == 0 || r >= 0xFDD0 && r <= 0xFDEF || r&0xFFFE == 0xFFFE
}

// checkFlagExists reports whether the flag will reach kubelet.
func (c *checker) checkFlagExists(field config.Field, name, value string) bool {
	versions, listed := knownFlags()[name]
	switch notOnWindows := whyNotOnWindows(name, value); {
	case !listed && c.version.Minor > newestMinor:
		c.warnf(field, "is not a flag that the agent knows, and is passed on to kubelet %s%s",
			c.version, c.suggestFlag(name, ""))
	case !listed && !c.known && c.suggestFlag(name, "") == "":
		c.errorf(field, "unknown flag --%s: remove it, or set kubelet.version if it belongs to a kubelet after 1.%d",
			name, newestMinor)
	case !listed:
		c.errorf(field, "unknown flag --%s%s", name, c.suggestFlag(name, ": remove it, or see kubelet --help"))
	case versions.removed(c.version) && replacement(name, value) != "":
		c.errorf(field, "kubelet has no --%s from 1.%d on, and dropping it would change what the node does: %s",
			name, versions.gone, replacement(name, value))
	case versions.removed(c.version):
		c.warnf(field, "kubelet has no --%s from 1.%d on, so it is dropped; %s",
			name, versions.gone, c.adviceOnDropped(name, value))
	case c.before(versions.since):
		c.errorf(field, "kubelet %s does not have --%s, which came in 1.%d or later: remove it or upgrade kubelet",
			c.version, name, versions.since)
	case c.windows && notOnWindows != "":
		c.errorf(field, "%s", notOnWindows)
	case !c.windows && strings.HasPrefix(name, "windows-"):
		c.errorf(field, "applies only to Windows: remove it from a Linux node's config")
	default:
		return true
	}
	return false
}

func (c *checker) suggestFlag(name, fallback string) string {
	var current []string
	for known, versions := range knownFlags() {
		if !c.known || versions.has(c.version) {
			current = append(current, "--"+known)
		}
	}
	return didYouMean(name, current, fallback)
}

func (c *checker) adviceOnDropped(name, value string) string {
	switch {
	// The three empty cloud flags still say that the pool needs no azure.json.
	case (name == flagCloudConfig || name == flagACRConfig) && !NeedsCloudConfig(c.cfg.Kubelet.Flags):
		return "it still keeps azure.json off this node, as cloudProvider.write: never would"
	case value == "":
	case name == flagACRConfig:
		return "to pull from a private registry, set --image-credential-provider-config and " +
			"--image-credential-provider-bin-dir"
	case name == "network-plugin" || strings.HasPrefix(name, "cni-"):
		return "the container runtime's own config sets up pod networking"
	case name == "pod-infra-container-image":
		return "the container runtime's own config names the sandbox image"
	}
	return "remove it"
}

// replacement says what to use for a removed flag whose value the node depends on. It returns ""
// when the flag can be dropped.
func replacement(name, value string) string {
	switch {
	case value == "":
	case name == flagRuntime && value != runtimeRemote:
		return "use containerd, or another CRI runtime with --container-runtime-endpoint"
	case name == "register-schedulable" && isFalse(value):
		return "add a NoSchedule taint to node.taints"
	case name == "allow-privileged" && isFalse(value):
		return "forbid privileged pods with an admission policy"
	case name == "experimental-kernel-memcg-notification" && isTrue(value),
		name == "experimental-allowed-unsafe-sysctls", name == "experimental-fail-swap-on",
		name == "experimental-qos-reserved":
		return "use --" + strings.TrimPrefix(name, "experimental-")
	case name == "experimental-bootstrap-kubeconfig":
		return "use discovery"
	case name == "dynamic-config-dir":
		return "put the settings in kubelet.config"
	case name == "seccomp-profile-root" && value != "/var/lib/kubelet/seccomp":
		return "move the profiles to the seccomp folder in kubelet's root directory"
	}
	return ""
}

// checkFlagValue looks at the flags that the agent itself depends on.
func (c *checker) checkFlagValue(field config.Field, name, value string) {
	paths, joins := layoutOf(c.windows).Paths, c.cfg.Discovery != nil
	if joins {
		paths.Kubeconfig = paths.JoinedKubeconfig
	}
	// A flag may repeat the agent's path, as aks-engine's configs do, but not move it.
	requirePath := func(own, instead string) {
		if !samePath(value, own, c.windows) {
			c.errorf(field, "the agent sets --%s to %s: remove this flag, and %s", name, own, instead)
		}
	}
	switch name = strings.TrimPrefix(name, "experimental-"); {
	case (name == "help" || name == "version" || name == "runonce") && !isFalse(value):
		c.errorf(field, exitsAtOnce)
	case name == flagWindowsService && !isTrue(value):
		c.errorf(field, "the agent runs kubelet as a Windows service: remove this flag")
	case name == flagConfig:
		requirePath(paths.KubeletConfig, "put the file's fields in kubelet.config")
	case name == flagKubeconfig:
		requirePath(paths.Kubeconfig, "give the API server and the credentials in cluster and credentials, or in discovery")
	case name == flagBootstrap && joins:
		requirePath(paths.BootstrapKubeconfig, "give the token in discovery")
	case name == flagBootstrap && value != "":
		c.errorf(field, "the agent writes kubelet's kubeconfigs: remove this flag, and give the token in discovery")
	case name == flagCertDir && joins:
		requirePath(paths.KubeletCertDir, "let discovery find kubelet's certificate there")
	case name == flagRuntime && value != runtimeRemote && c.version.AtLeast(24):
		c.errorf(field, "kubelet %s has no built-in Docker support, and takes only remote: "+
			"remove this flag and use containerd, or name another CRI runtime with --container-runtime-endpoint", c.version)
	case name == flagRuntime && value != runtimeRemote && value != runtimeDocker:
		c.errorf(field,
			"%q is not a runtime that kubelet knows: use remote, which covers containerd, or docker (before 1.24)", value)
	case name == flagRuntimeEndpoint && value == "" && c.flags[flagRuntime] != runtimeDocker:
		c.errorf(field, "kubelet cannot start without a runtime: remove this flag to use containerd, or name a socket")
	case name == flagHostname && len(validation.IsDNS1123Subdomain(canonicalName(value))) > 0:
		c.errorf(field, "%q is not a node name: use letters, digits, '-' and '.', or remove this flag", canonicalName(value))
	case name == flagHostname && c.cfg.Node.Name != "" && canonicalName(c.cfg.Node.Name) != canonicalName(value):
		c.errorf(field, "names the node %s, but node.name says %s: keep one", canonicalName(value), c.cfg.Node.Name)
	case name == flagNodeIP:
		c.checkNodeIP(field, splitList(value))
	}
}

func (c *checker) checkNodeIP(field config.Field, texts []string) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err != nil || ip.Zone() != "" {
			c.errorf(field, "%q is not an IP address: give one, or one of each family", text)
			return
		}
	}
	switch ips := parseIPs(texts); {
	case len(texts) > 2 || len(texts) == 2 && (len(ips) != 2 || ips[0].Is4() == ips[1].Is4()):
		c.errorf(field, "kubelet takes one address, or one IPv4 and one IPv6 address that are not 0.0.0.0 or ::")
	case len(ips) == 2 && c.known && !c.takesTwoIPs(c.version):
		c.errorf(field, "kubelet %s takes one address with --cloud-provider=%s: give only the first",
			c.version, c.flags.provider())
	case len(ips) > 0 && len(c.cfg.Node.IPs) > 0 && !slices.Equal(ips, parseIPs(c.cfg.Node.IPs)):
		c.errorf(field, "differs from node.ips: keep one")
	}
}

// checkTwin warns of a config field that the flag overrides.
func (c *checker) checkTwin(name, value string) {
	for key, stated := range c.fields {
		switch stated.(type) {
		case string, bool, int64:
			if flagOf(key) == name && value != "" && value != fmt.Sprint(stated) {
				c.warnf(configField.Child(key), "has no effect, because --%s wins: keep one", name)
			}
		}
	}
}
